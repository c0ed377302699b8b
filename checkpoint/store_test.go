package checkpoint_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/checkpoint/kafkastore"
	"github.com/cachesync/cachesync/checkpoint/pebblestore"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/disk"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func term(number, parent uint64, reason string) *checkpoint.Term {
	return &checkpoint.Term{Number: number, Parent: parent, Reason: reason, Start: checkpoint.Checkpoint{Term: number}}
}

func at(term, offset uint64) checkpoint.Checkpoint {
	return checkpoint.Checkpoint{Term: term, Position: checkpoint.Position{File: "binlog.000001", Offset: offset}}
}

// exercise writes through one store, and reads through those that reopen gives.
func exercise(t *testing.T, reopen func() *checkpoint.Store) {
	ctx, store := t.Context(), reopen()
	if latest, err := store.Latest(ctx); err != nil || latest.Term != nil {
		t.Fatalf("a new store has %+v, %v", latest, err)
	}
	testserver.Must(t, store.Begin(ctx, term(10, 0, "first")))
	testserver.Must(t, store.Save(ctx, at(10, 500)))
	testserver.Must(t, store.Begin(ctx, term(20, 10, "second")))
	testserver.Must(t, store.Save(ctx, at(20, 700)))

	store = reopen()
	if err := store.Begin(ctx, term(30, 10, "from a capture that was replaced")); !errors.Is(err, checkpoint.ErrSuperseded) {
		t.Fatalf("a term with an old parent gave %v", err)
	}
	history, err := reopen().History(ctx)
	testserver.Must(t, err)
	if len(history) != 2 || history[0].Checkpoint.Position.Offset != 500 || history[1].Term.Reason != "second" || history[1].Checkpoint.Position.Offset != 700 {
		t.Errorf("got the history %+v", history)
	}
}

func TestPebbleStore(t *testing.T) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	var open *pebblestore.Store
	exercise(t, func() *checkpoint.Store {
		if open != nil {
			testserver.Must(t, open.Close())
		}
		var err error
		open, err = pebblestore.Open(dir, log)
		testserver.Must(t, err)
		return open.Store
	})
	if _, err := pebblestore.Open(dir, log); !errors.Is(err, disk.ErrInUse) {
		t.Errorf("a second open gave %v", err)
	}
	testserver.Must(t, open.Close())
}

func TestKafkaStore(t *testing.T) {
	name := "store" + time.Now().Format("150405.000000")
	client, err := broker.Open(name, &config.Kafka{Brokers: testserver.StartKafka(t).Brokers, Partitions: 1, Retention: time.Hour})
	testserver.Must(t, err)
	defer client.Close()
	_, err = client.EnsureTopics(t.Context())
	testserver.Must(t, err)
	exercise(t, func() *checkpoint.Store { return kafkastore.Open(client) })

	testserver.Must(t, kafkastore.Open(client).Save(t.Context(), at(10, 900)))
	if latest, err := kafkastore.Open(client).Latest(t.Context()); err != nil || latest.Checkpoint.Position.Offset != 700 {
		t.Errorf("after a replaced capture saved its checkpoint, the latest is %+v, %v", latest.Checkpoint, err)
	}
}

// Stored documents of version 1 must open in every later release.
func TestVersion1(t *testing.T) {
	const stored = `{"version":1,"data":{"number":20,"parent":10,"began":"2027-01-02T03:04:05Z","reason":"r",` +
		`"start":{"term":20,"position":{"file":"b.000002","offset":157},"gtid":"g","file_created":9,"prepared":{"x":{"file":"b.000001","offset":4}},` +
		`"follows":{"term":10,"file":2,"offset":157}},"server":"s","partitions":8,"caches":[{"name":"user","table":{"db":"shop","name":"users"},` +
		`"key":"user:{id}","format":"json","exclude":["secret"],"mode":"rewrite","ttl":1000000000,"key_types":"i"}]}}`
	var got checkpoint.Term
	testserver.Must(t, checkpoint.Decode([]byte(stored), &got))
	if again := string(checkpoint.Encode(got)); again != stored {
		t.Errorf("got  %s\nwant %s", again, stored)
	}
	if fingerprint := got.Caches[0].Fingerprint(); fingerprint != "3aw4f4c1mgkh0" {
		t.Errorf("the fingerprint is %s: an upgrade would resync every cache", fingerprint)
	}
	if !got.Caches[0].Keys().Owns("user:7") {
		t.Error("the cache does not know its keys")
	}
	if err := checkpoint.Decode([]byte(`{"version":2,"data":"anything"}`), &got); !errors.Is(err, checkpoint.ErrNewerFormat) {
		t.Errorf("a newer version gave %v", err)
	}
}
