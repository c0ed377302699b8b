package broker

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func open(t *testing.T, brokers []string) *Client {
	t.Helper()
	c, err := Open("t", &config.Kafka{Brokers: brokers, Partitions: 6, Retention: sessionTimeout})
	testserver.Must(t, err)
	t.Cleanup(c.Close)
	_, err = c.EnsureTopics(t.Context())
	testserver.Must(t, err)
	return c
}

// randomRecords has sizes on both sides of each length that takes another byte to write.
func randomRecords(random *rand.Rand, n int) (records []Record) {
	text := func() []byte {
		if size := []int{-1, 1, 63, 64, 8191, 8192}[random.IntN(6)]; size >= 0 {
			return bytes.Repeat([]byte{byte('a' + random.IntN(26))}, size)
		}
		return nil
	}
	for i := range n {
		records = append(records, Record{Offset: int64(i), Key: text(), Value: text(), Headers: []Header{{Key: "h", Value: text()}}})
	}
	return records
}

func describe(r Record) string {
	return fmt.Sprintf("%d %q %v %q %q", r.Offset, r.Key, r.Value == nil, r.Value, r.Headers)
}

// kafka-go's own encoder wrote the records of earlier releases, and a broker may use any codec.
func TestFetchReadsWhatKafkaGoWrites(t *testing.T) {
	t.Parallel()
	c := open(t, testserver.StartPrivateKafka(t).Brokers)
	for partition, codec := range []kafka.Compression{0, kafka.Gzip, kafka.Snappy, kafka.Lz4, kafka.Zstd} {
		want := randomRecords(rand.New(rand.NewPCG(1, uint64(partition))), 70)
		var records []kafka.Record
		for _, r := range want {
			records = append(records, kafka.Record{Key: kafka.NewBytes(r.Key), Value: kafka.NewBytes(r.Value), Headers: []kafka.Header{kafka.Header(r.Headers[0])}})
		}
		_, err := c.kafka.Produce(t.Context(), &kafka.ProduceRequest{
			Topic: c.Changes, Partition: partition, RequiredAcks: kafka.RequireAll, Compression: codec, Records: kafka.NewRecordReader(records...),
		})
		testserver.Must(t, err)
		next := 3
		end, err := c.Fetch(t.Context(), c.Changes, partition, 3, 0, func(got Record) error {
			if next++; describe(got) != describe(want[next-1]) {
				return fmt.Errorf("record %d differs", next-1)
			}
			return nil
		})
		if err != nil || end != 70 || next != 70 {
			t.Errorf("%v: read to %d of %d: %v", codec, next, end, err)
		}
	}
	if _, err := c.Fetch(t.Context(), c.Changes, 0, 99, 0, nil); !errors.Is(err, ErrOutOfRange) {
		t.Errorf("an offset past the end gave %v", err)
	}
}

func TestProduceAllSendsOneRequestToEachLeader(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(6, "t.changes"))
	testserver.Must(t, err)
	t.Cleanup(cluster.Close)
	var all []Sending
	for partition := range 6 {
		testserver.Must(t, cluster.MoveTopicPartition("t.changes", int32(partition), int32(partition%2)))
		all = append(all, Sending{Partition: partition, Batch: Pack(Record{Value: fmt.Append(nil, partition)})})
	}
	const refused = 3
	all[refused].Batch = Pack(Record{Value: make([]byte, 2<<20)})
	var requests atomic.Int64
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		requests.Add(1)
		return nil, nil, false
	})
	c := open(t, cluster.ListenAddrs())
	if c.ProduceAll(t.Context(), c.Changes, all); requests.Load() != 2 {
		t.Errorf("%d requests went to 2 brokers", requests.Load())
	}
	for _, sent := range all {
		var got string
		_, err := c.Fetch(t.Context(), c.Changes, sent.Partition, 0, 0, func(r Record) error { got += string(r.Value); return nil })
		testserver.Must(t, err)
		landed := sent.Err == nil && got == fmt.Sprint(sent.Partition)
		if sent.Partition == refused && (!IsTooLarge(sent.Err) || got != "") || sent.Partition != refused && !landed {
			t.Errorf("partition %d holds %.9q, after %v", sent.Partition, got, sent.Err)
		}
	}
}

func TestKafkaGoReadsWhatIsPacked(t *testing.T) {
	t.Parallel()
	c := open(t, testserver.StartPrivateKafka(t).Brokers)
	for partition, n := range []int{1, 70} {
		want := randomRecords(rand.New(rand.NewPCG(2, uint64(n))), n)
		testserver.Must(t, c.Produce(t.Context(), c.Changes, partition, Pack(want...)))
		reply, err := c.kafka.Fetch(t.Context(), &kafka.FetchRequest{Topic: c.Changes, Partition: partition, MinBytes: 1, MaxBytes: 1 << 20})
		testserver.Must(t, err)
		read := func(from io.Reader) (data []byte) {
			if from != nil {
				data, _ = io.ReadAll(from)
			}
			return data
		}
		for i := range want {
			r, err := reply.Records.ReadRecord()
			testserver.Must(t, err)
			if describe(Record{r.Offset, read(r.Key), read(r.Value), []Header{Header(r.Headers[0])}}) != describe(want[i]) {
				t.Fatalf("record %d of %d differs", i, n)
			}
		}
	}
}

func TestADamagedBatchIsRefusedAndAShortOneLeft(t *testing.T) {
	batch := Pack(randomRecords(rand.New(rand.NewPCG(3, 0)), 5)...)
	count := 0
	if err := unpack(append(bytes.Clone(batch), batch[:len(batch)-1]...), 0, func(Record) error { count++; return nil }); err != nil || count != 5 {
		t.Errorf("read %d records: %v", count, err)
	}
	batch[len(batch)-1] ^= 1
	if err := unpack(batch, 0, nil); !errors.Is(err, errDamaged) {
		t.Errorf("a flipped bit gave %v", err)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add([]byte(Pack(Record{Key: []byte("k"), Headers: []Header{{Key: "h"}}}, Record{Value: []byte("v")})))
	f.Fuzz(func(t *testing.T, batch []byte) {
		if batch = bytes.Clone(batch); len(batch) >= batchHeader { // so that it gets past the checksum, uncompressed
			batch[checksumEnd+1] &^= codecBits
			binary.BigEndian.PutUint32(batch[checksumEnd-4:], crc32.Checksum(batch[checksumEnd:], castagnoli))
		}
		_ = unpack(batch, 1, func(r Record) error {
			if r.Offset < 1 || len(r.Key)+len(r.Value) > len(batch) {
				t.Errorf("it gave %s", describe(r))
			}
			return nil
		})
	})
}

// A join whose connection breaks leaves a member behind, which the next rebalance gives partitions to.
func TestABrokenJoinLeavesNoPartitionUnread(t *testing.T) {
	t.Parallel()
	server, proxy := testserver.StartProxiedKafka(t)
	c := open(t, server.Brokers)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var held atomic.Int64
	slow, release := context.WithCancel(ctx)
	defer release()
	join := func(node string) {
		member := c.Member(c.ApplyGroup, c.Changes, node)
		running.Go(func() {
			for ctx.Err() == nil {
				_ = member.Join(ctx, func(ctx context.Context, share *Share) error {
					held.Add(int64(len(share.Committed)))
					<-ctx.Done()
					<-slow.Done() // the rebalance waits for this member
					held.Add(-int64(len(share.Committed)))
					return nil
				})
			}
		})
	}
	members := func() (ids []string) {
		if described, err := c.kafka.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{c.ApplyGroup}}); err == nil {
			for _, member := range described.Groups[0].Members {
				ids = append(ids, member.MemberID)
			}
		}
		return ids
	}
	until := func(what string, done func() bool) {
		testserver.Eventually(t, what, func() error {
			if !done() {
				return fmt.Errorf("%d partitions are held among %q", held.Load(), members())
			}
			return nil
		})
	}
	join("a")
	until("a to hold everything", func() bool { return held.Load() == 6 })
	join("b")
	var before []string
	until("b to ask", func() bool { before = members(); return len(before) == 2 })
	proxy.Cut()
	until("b to ask again", func() bool {
		return slices.ContainsFunc(members(), func(id string) bool { return !slices.Contains(before, id) })
	})
	release()
	until("two members to hold everything", func() bool { return len(members()) == 2 && held.Load() == 6 })
}
