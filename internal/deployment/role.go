package deployment

// Role is a part of the work that a daemon takes on.
type Role string

// The roles.
const (
	Capture Role = "capture"
	Apply   Role = "apply"
	Gateway Role = "gateway"
)
