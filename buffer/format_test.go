package buffer

import (
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/disk"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/sink"
)

// openRecords opens a store that holds the records of a file in testdata.
func openRecords(t *testing.T, path string) *Buffer {
	file, err := os.ReadFile(path)
	testserver.Must(t, err)
	options := Options{Config: &config.Config{Name: "golden"}, Sink: new(sink.Sink), Log: slog.New(slog.DiscardHandler)}
	fs := roomyFS{newDisk(), new(atomic.Uint64)}
	db, err := disk.Open(Dir(options.Config), &pebble.Options{FS: fs}, options.Log)
	testserver.Must(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(file)), "\n")[1:] {
		digits, quoted, _ := strings.Cut(line[1:], " ")
		key, err := hex.AppendDecode([]byte{line[0]}, []byte(digits))
		testserver.Must(t, err)
		value, err := strconv.Unquote(quoted)
		testserver.Must(t, err)
		testserver.Must(t, db.Set(key, []byte(value), pebble.Sync))
	}
	testserver.Must(t, db.Close())
	b, err := open(options, &pebble.Options{FS: fs})
	testserver.Must(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func TestAStoreOfVersion1OpensWhole(t *testing.T) {
	b := openRecords(t, "testdata/version1.txt")
	var found strings.Builder
	say := func(what ...any) { fmt.Fprintln(&found, what...) }

	status, err := b.Status()
	testserver.Must(t, err)
	say(b.snapshot())
	say(status.Pending, "pending and", status.Parked, "parked, in", status.Bytes, "bytes")

	h, err := b.history()
	testserver.Must(t, err)
	defer h.close()
	once := write.ReceiptOf("once", "item:1")
	for _, key := range []string{"item:1", "item:2", "item:3", "item:4"} {
		testserver.Must(t, h.each(key, 0, func(e *entry) bool {
			say(e.sequence, e.accepted.UTC().Format(time.DateTime), e.Change, e.answer, e.receipt == once)
			return true
		}))
	}
	answer, _, err := b.store.answered(once, h.Last)
	testserver.Must(t, err)
	say("answered", answer)

	parked, err := b.Parked(0, 10)
	testserver.Must(t, err)
	for _, p := range parked {
		say("parked", p.ID, p.Key, p.Reason)
	}
	testserver.Must(t, b.eachNoted(retriedRecord, 0, h.Last, func(e *entry, note string, _ int) bool {
		receipt, made := parseRetryNote(note)
		say("retried", e.sequence, e.Key, made.UTC().Format(time.DateTime), receipt == b.retryReceipt(e.sequence))
		return true
	}))

	const want = `{XJ5DOD5S3LP5UD6GURIZEBFYMM golden 4eef8a9e-06c9-11f2-a263-02fc00000001 1 true 0 2 2 5}
3 pending and 1 parked, in 282 bytes
1 2027-01-02 16:26:49 {item item:1 shop.items update [{id 1 false}] [{sku b false}]} 0 false
3 2027-01-02 16:26:49 {item item:1 shop.items increment [{id 1 false}] [{stock -7 false}]} -7 true
5 2027-01-02 16:26:49 {item item:2 shop.items delete [{id 2 false}] []} 1 false
2 2027-01-02 16:26:49 {item item:3 shop.items set [{id 3 false}] [{sku a false}]} 0 false
4 2027-01-02 16:26:49 {item item:4 shop.items set [{id 4 false}] [{sku  true} {stock 5 false}]} 0 false
answered -7
parked 2 item:3 Error 1062 (23000): Duplicate entry 'a' for key 'items.sku'
retried 1 item:1 2027-01-02 16:26:49 true
`
	if found.String() != want {
		t.Errorf("the store holds\n%s\nwant\n%s", &found, want)
	}
}
