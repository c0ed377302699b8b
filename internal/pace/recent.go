package pace

import (
	"sync"
	"time"
)

// Recent returns a function that gives fetch's last result, and fetches again once that is older than life.
// Callers that come during a fetch share it. Nothing runs between calls.
func Recent[T any](life time.Duration, fetch func() T) func() T {
	var mu sync.Mutex
	var last T
	var expires time.Time
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if !time.Now().Before(expires) {
			last = fetch()
			expires = time.Now().Add(life)
		}
		return last
	}
}
