package pace

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestRecentFetchesOncePerLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fetches := 0
		get := Recent(time.Second, func() int { fetches++; return fetches })
		for want := 1; want <= 3; want++ {
			if time.Sleep(time.Second); fetches != want-1 {
				t.Fatalf("%d fetches while nobody asked, want %d", fetches, want-1)
			}
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					if got := get(); got != want {
						t.Errorf("got fetch %d, want %d", got, want)
					}
				})
			}
			callers.Wait()
		}
	})
}
