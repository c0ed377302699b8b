// Package disk opens Pebble stores the one way that cachesync trusts them.
package disk

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrInUse says that another process has a store open.
var ErrInUse = errors.New("another process has it open")

// Open opens or makes a store that only its owner can read.
func Open(dir string, options *pebble.Options, log *slog.Logger) (*pebble.DB, error) {
	// In older formats a damaged log looks like its end, and synced writes vanish without an error.
	options.FormatMajorVersion = pebble.FormatValueSeparation
	if options.Logger == nil {
		options.Logger = logger{log}
	}
	options.EnsureDefaults()
	err := makeDir(options.FS, dir)
	var db *pebble.DB
	if err == nil {
		db, err = pebble.Open(dir, options)
	}
	// A new store's first log is begun before the format is raised. Flushing begins another.
	if err == nil && !options.ReadOnly {
		if err = db.Flush(); err != nil {
			_ = db.Close()
		}
	}
	if errors.Is(err, syscall.EAGAIN) || err != nil && strings.Contains(err.Error(), "lock held by current process") {
		err = ErrInUse
	}
	if err != nil {
		return nil, fmt.Errorf("open the store %s: %w", dir, err)
	}
	return db, nil
}

// makeDir syncs the parent of each directory that it makes, or a power loss could take the whole store away.
func makeDir(fs vfs.FS, dir string) error {
	parent := fs.PathDir(dir)
	if _, err := fs.Stat(dir); !errors.Is(err, os.ErrNotExist) || parent == dir {
		return err
	}
	if err := errors.Join(makeDir(fs, parent), fs.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	opened, err := fs.OpenDir(parent)
	if err != nil {
		return err
	}
	return errors.Join(opened.Sync(), opened.Close())
}

type logger struct{ log *slog.Logger }

func (logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	l.log.Error("the store on disk failed", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would then report a failed write as a success.
func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	os.Exit(1)
}
