package pebblestore

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/disk"
)

// History reads the store in a data directory without changing it. It returns nothing
// if there is none, or if it is not this process's to open: a daemon or another user has it.
func History(ctx context.Context, dataDir string, logger *slog.Logger) ([]checkpoint.Record, error) {
	if entries, _ := os.ReadDir(storeDir(dataDir)); len(entries) == 0 {
		return nil, nil
	}
	store, err := open(dataDir, true, logger)
	if errors.Is(err, disk.ErrInUse) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer store.Close()
	return store.History(ctx)
}
