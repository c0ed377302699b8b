package testserver

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const tempPattern = "cachesync-test-*"

// TempDir makes a directory that is removed when the test ends. Its path is short enough for a Unix socket.
func TempDir(t T) string {
	t.Helper()
	removeAbandoned(t)
	dir, err := os.MkdirTemp("", tempPattern)
	Must(t, err)
	held, err := lock(dir, syscall.LOCK_SH)
	Must(t, err)
	t.Cleanup(func() {
		_ = os.RemoveAll(dir)
		_ = held.Close()
	})
	return dir
}

// removeAbandoned clears up after runs that were interrupted or timed out, which is shown by their locks being free.
var removeAbandoned = Shared(func(T) struct{} {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), tempPattern)) // The pattern is valid.
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue // Its maker may be about to lock it.
		}
		if held, err := lock(dir, syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			_ = os.RemoveAll(dir)
			_ = held.Close()
		}
	}
	return struct{}{}
})

// lock locks a directory until the file is closed or this process ends.
func lock(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
