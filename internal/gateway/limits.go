package gateway

import (
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/internal/resp"
)

type limits struct {
	request    resp.Limits
	beforeAuth resp.Limits

	connections int64
	refusals    int64 // how many more may be open, only to be told that they are too many

	shared    int64 // bytes that all clients together may hold beyond their allowances
	perClient int   // of those, for one
	allowance int   // what a client may always hold, so that others cannot keep it from making small requests

	patience time.Duration // for AUTH, for the rest of a request, and for a client to take more of its replies
	drain    time.Duration // for the requests under way at shutdown
}

func defaultLimits() limits {
	return limits{
		request:     resp.Limits{Bytes: 16 << 20, Args: 100_000},
		beforeAuth:  resp.Limits{Bytes: 4 << 10, Args: 16},
		connections: 10_000,
		refusals:    100,
		shared:      256 << 20,
		perClient:   128 << 20,
		allowance:   32 << 10,
		patience:    30 * time.Second,
		drain:       10 * time.Second,
	}
}

// budget counts the bytes of limits.shared that are held.
type budget struct{ atomic.Int64 }

// account counts the bytes that one client holds.
type account struct {
	limits *limits
	budget *budget
	most   int
	held   int
}

// shared is how many more bytes the budget must lend if the account is to hold that many more.
func (a *account) shared(bytes int) int64 {
	return int64(max(a.held+bytes, a.limits.allowance) - max(a.held, a.limits.allowance))
}

// Take refuses rather than waits: clients that each held a part would wait for each other.
func (a *account) Take(bytes int) bool {
	if a.held+bytes > a.most {
		return false
	}
	if more := a.shared(bytes); more > 0 && a.budget.Add(more) > a.limits.shared {
		a.budget.Add(-more)
		return false
	}
	a.held += bytes
	return true
}

func (a *account) Give(bytes int) {
	if less := a.shared(-bytes); less < 0 {
		a.budget.Add(less)
	}
	a.held -= bytes
}
