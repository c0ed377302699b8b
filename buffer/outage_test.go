package buffer

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/write"
)

func TestPlainSQLIsSeenUnderPendingWrites(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("HINCRBY item:1 stock 1", "1", "DEL item:2", "1")
	f.sql("UPDATE items SET stock = stock + 10, sku = UPPER(sku)", "item:1", "item:2")
	f.want("HINCRBY item:1 stock 1", "12")
	f.forget()
	testserver.Must(t, f.redis.Client.FlushAll(t.Context()).Err())
	f.want("GET item:1", `{"id":1,"sku":"A","stock":12}`, "GET item:2", "")
	f.wantFlushed(allItems, "1:A:12")
}

func TestWithoutMySQL(t *testing.T) {
	f := setUp(t, shop+", (3, 'c', 30)", itemCache, func(f *fixture) { f.Config.Buffer.MaxSize = 4096 })
	f.want("HINCRBY item:1 stock 1", "1")
	f.redis.Client.Set(t.Context(), "item:3", `{"id":3,"sku":"c","stock":30}`, 0)
	f.cutMySQL()
	f.sql("DO 0", "item:1")
	f.want(
		"HINCRBY item:1 stock 1", "2",
		"HINCRBY item:3 stock 1", "31",
		"HINCRBY item:2 stock 1", "-unavailable",
		`SET item:2 {"stock":5}`, "0",
		"GET item:2", "-unavailable",
		"HINCRBY item:2 stock 1", "6",
		`SET item:4 {"sku":"d","stock":4}`, "0",
		"GET item:4", `{"id":4,"sku":"d","stock":4}`,
	)
	accepted := 2
	for ; !strings.Contains(f.say("HINCRBY item:1 stock 1"), "buffer.max_size"); accepted++ {
		if accepted > 4096 {
			t.Fatal("the buffer never filled")
		}
	}
	f.restoreMySQL()
	f.wantFlushed(allItems, fmt.Sprintf("1:a:%d 2:b:6 3:c:31 4:d:4", accepted))
	f.want("HINCRBY item:2 stock 1", "7")
	if f.flush(); f.snapshot().Trimmed == 0 {
		t.Error("flushed writes are kept beyond buffer.max_size")
	}
}

func TestWithoutRedis(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("HINCRBY item:1 stock 1", "1")
	f.redis.Client.Persist(t.Context(), "item:1")
	testserver.Must(t, f.redis.Client.Save(t.Context()).Err())
	f.redis.Kill(t)
	f.want("HINCRBY item:1 stock 1", "2")
	f.wantFlushed(allItems, "1:a:2 2:b:0")
	unlock, _ := f.lock(t.Context())
	defer unlock()
	f.forget()
	f.redis.Start(t) // with the older value
	f.want("GET item:1", `{"id":1,"sku":"a","stock":2}`)
}

func TestAFullDiskRefusesWrites(t *testing.T) {
	f := setUp(t, shop, itemCache)
	f.want("HINCRBY item:1 stock 1", "1")
	f.free.Store(diskReserve / 2)
	testserver.Eventually(t, "a refusal", func() error {
		if got := f.say("HINCRBY item:1 stock 0"); !strings.Contains(got, "too little free space") {
			return errors.New(got)
		}
		return nil
	})
	f.wantFlushed(allItems, "1:a:1 2:b:0")
}

func TestABacklogIsNotHeldInMemory(t *testing.T) {
	f := setUp(t, "CREATE TABLE items (id INT PRIMARY KEY, body MEDIUMTEXT)", itemCache)
	const rows, size = 80, 256 << 10
	f.want(`SET item:0 {"body":"first"}`, "0")
	f.cutMySQL()
	for id := 1; id < rows; id++ {
		request := write.Request{Cache: f.cacheOf("item"), Key: fmt.Sprint("item:", id), Command: write.Set, Args: []string{`{"body":"` + strings.Repeat("x", size) + `"}`}}
		testserver.Must(t, f.Write(t.Context(), []write.Request{request})[0].Err)
	}
	if f.rows.remembers("item:0") {
		t.Errorf("%d bytes of rows are all remembered", rows*size)
	}
	f.want("GET item:0", `{"id":0,"body":"first"}`)
	f.restoreMySQL()
	f.wantFlushed("SELECT CONCAT(COUNT(*), ' from ', MIN(id)) FROM items", fmt.Sprint(rows, " from 0"))
}

func TestReceiptsAreKeptForOneGenerationAtLeast(t *testing.T) {
	f := setUp(t, shop, itemCache)
	skip := func(writes uint64) { // as if so many had been made
		unlock, _ := f.lock(t.Context())
		defer unlock()
		m := f.snapshot()
		f.db.Run(t, "UPDATE cachesync.buffers SET sequence = sequence + ? WHERE buffer = ?", writes, m.ID)
		testserver.Must(t, f.advance(m.Flushed+writes))
	}
	f.want("@a HINCRBY item:1 stock 1", "1", "@a HINCRBY item:2 stock 2", "2")
	f.flush()
	skip(1 << generationBits)
	f.want("@a HINCRBY item:1 stock 1", "1")
	skip(1<<generationBits - 3)
	f.want("HINCRBY item:2 stock 0", "2", "@a HINCRBY item:1 stock 1", "2")
	f.wantFlushed("SELECT COUNT(*) FROM cachesync.receipts WHERE name = '"+f.Config.Name+"'", "1")
}

func TestPendingWritesAreFoundInEverySegment(t *testing.T) {
	f := setUp(t, shop, itemCache)
	requests := make([]write.Request, 1<<segmentBits)
	for i := range requests {
		requests[i] = f.request("HINCRBY item:2 stock 1")
	}
	unlock, _ := f.lock(t.Context())
	f.want("HINCRBY item:1 stock 1", "1")
	testserver.Must(t, f.Write(t.Context(), requests)[0].Err)
	f.want("HINCRBY item:1 stock 1", "2")
	f.forget()
	f.want("GET item:1", `{"id":1,"sku":"a","stock":2}`)
	unlock()

	reloaded, err := loadDigests(f.store.db)
	testserver.Must(t, err)
	for _, digests := range []*digests{f.store.digests, reloaded} {
		for segment := range uint64(2) {
			if !digests.mayHold(segment, xxh3.HashString("item:1")) || digests.mayHold(segment, xxh3.HashString("item:3")) {
				t.Errorf("the digest of segment %d is wrong", segment)
			}
		}
	}
}
