package checkpoint_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/checkpoint/pebblestore"
	"github.com/cachesync/cachesync/internal/disk"
	"github.com/cachesync/cachesync/internal/testserver"
)

// lines is a log in the form of the files in testdata.
type lines []string

func (l *lines) Append(_ context.Context, key string, entry []byte) error {
	*l = append(*l, key+" "+string(entry))
	return nil
}

// Read passes on the last entry, which is all that Begin needs.
func (l *lines) Read(_ context.Context, each func([]byte) error) error {
	_, entry, _ := strings.Cut((*l)[len(*l)-1], " ")
	return each([]byte(entry))
}

func TestAStoreOfVersion1OpensWhole(t *testing.T) {
	ctx, dataDir, log := t.Context(), t.TempDir(), slog.New(slog.DiscardHandler)
	file, err := os.ReadFile("testdata/version1.txt")
	testserver.Must(t, err)
	stored := strings.Split(strings.TrimSpace(string(file)), "\n")[1:]
	db, err := disk.Open(filepath.Join(dataDir, "checkpoints"), &pebble.Options{}, log)
	testserver.Must(t, err)
	for _, line := range stored {
		key, entry, _ := strings.Cut(line, " ")
		testserver.Must(t, db.Set([]byte(key), []byte(entry), pebble.NoSync))
	}
	testserver.Must(t, db.Close())

	history, err := pebblestore.History(ctx, dataDir, log)
	testserver.Must(t, err)
	var again lines
	var fingerprints []string
	store := checkpoint.NewStore(&again)
	for _, record := range history {
		testserver.Must(t, store.Begin(ctx, record.Term))
		if record.Checkpoint.Place() != record.Term.Start.Place() {
			testserver.Must(t, store.Save(ctx, record.Checkpoint))
		}
		fingerprints = append(fingerprints, record.Term.Caches[0].Fingerprint())
	}
	if !slices.Equal(again, stored) {
		t.Errorf("stored again, it is\n%s", strings.Join(again, "\n"))
	}
	if !slices.Equal(fingerprints, []string{"2sbg3iebp5431", "28tm07hpt9kas"}) {
		t.Errorf("the fingerprints are %s: an upgrade would resync every cache", fingerprints)
	}
}
