package write

// Status is the state of one process's write-behind buffer.
type Status struct {
	Owner         bool    `json:"owner"`
	Pending       uint64  `json:"pending"` // writes that are acknowledged, and neither in MySQL nor parked
	OldestSeconds float64 `json:"oldest_seconds"`
	Parked        uint64  `json:"parked"`
	Bytes         uint64  `json:"bytes"`
	MaxBytes      uint64  `json:"max_bytes"`

	// These count since the process started.
	Accepted uint64 `json:"accepted"`
	Commits  uint64 `json:"commits"`
}
