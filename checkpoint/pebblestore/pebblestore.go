// Package pebblestore keeps checkpoints on disk, for the route without Kafka.
package pebblestore

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/disk"
)

// Store is the checkpoint store in a data directory. Only one process can have it open.
type Store struct {
	*checkpoint.Store
	db *pebble.DB
}

// Open opens or makes the store. It returns disk.ErrInUse if another process has it.
func Open(dataDir string, logger *slog.Logger) (*Store, error) { return open(dataDir, false, logger) }

func storeDir(dataDir string) string { return filepath.Join(dataDir, "checkpoints") }

func open(dataDir string, readOnly bool, logger *slog.Logger) (*Store, error) {
	db, err := disk.Open(storeDir(dataDir), &pebble.Options{ReadOnly: readOnly, MemTableSize: 1 << 20, CacheSize: 1 << 20}, logger)
	if err != nil {
		return nil, err
	}
	return &Store{checkpoint.NewStore(&log{db: db}), db}, nil
}

// Close closes the store.
func (s *Store) Close() error { return s.db.Close() }

// log relies on keys sorting in the order in which they are first appended.
type log struct {
	db      *pebble.DB
	scanned bool
	unread  [][]byte // appended since the scan
}

func (l *log) Append(_ context.Context, key string, entry []byte) error {
	if err := l.db.Set([]byte(key), entry, pebble.Sync); err != nil {
		return err
	}
	if l.scanned {
		l.unread = append(l.unread, entry)
	}
	return nil
}

func (l *log) Read(_ context.Context, each func([]byte) error) error {
	if !l.scanned {
		entries, err := l.db.NewIter(nil)
		if err != nil {
			return err
		}
		var all [][]byte
		for entries.First(); entries.Valid(); entries.Next() {
			all = append(all, bytes.Clone(entries.Value()))
		}
		if err := errors.Join(entries.Error(), entries.Close()); err != nil {
			return err
		}
		l.unread, l.scanned = all, true
	}
	for ; len(l.unread) > 0; l.unread = l.unread[1:] {
		if err := each(l.unread[0]); err != nil {
			return err
		}
	}
	return nil
}
