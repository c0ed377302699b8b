package buffer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/schema"
)

func newDisk() *vfs.MemFS { return vfs.NewCrashableMem() }

// powerLoss returns what was synced.
func powerLoss(disk *vfs.MemFS) *vfs.MemFS { return disk.CrashClone(vfs.CrashCloneCfg{}) }

// dying is a Pebble logger for a process that ends at Fatalf: it takes the disk as it is then,
// and what the process answers afterwards does not count.
type dying struct {
	pebble.Logger
	die func()
}

func (dying) Infof(string, ...any)    {}
func (dying) Errorf(string, ...any)   {}
func (d dying) Fatalf(string, ...any) { d.die() }

func TestPowerLossAndDiskErrorsLoseNothing(t *testing.T) {
	f := setUp(t, shop, itemCache, func(f *fixture) { f.Config.Buffer.FlushEvery = 20 * time.Millisecond })
	random := rand.New(rand.NewPCG(3, 4))
	var ids atomic.Int64
	var unanswered [4]int64 // each client's, which it sends again after the crash
	f.stop()
	for round := range 10 {
		var dead atomic.Bool
		var left *vfs.MemFS
		var untilFault atomic.Int64
		disk, crash := f.disk, vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: rand.New(rand.NewPCG(5, uint64(round)))}
		var cloning sync.WaitGroup
		die := sync.OnceFunc(func() {
			dead.Store(true)
			cloning.Go(func() { left = disk.CrashClone(crash) })
		})
		faulty := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			switch {
			case op.Kind.ReadOrWrite() != errorfs.OpIsWrite || untilFault.Add(-1) != 0:
			case round%2 == 0:
				die()
			default:
				return errorfs.ErrInjected
			}
			return nil
		}))
		f.start(&pebble.Options{FS: faulty, Logger: dying{die: die}})
		untilFault.Store(1 + random.Int64N(100))
		var clients sync.WaitGroup
		for i := range unanswered {
			clients.Go(func() {
				for !dead.Load() {
					if unanswered[i] == 0 {
						unanswered[i] = ids.Add(1)
					}
					if answer := f.say(fmt.Sprintf("@%d HINCRBY item:1 stock 1", unanswered[i])); answer[0] != '-' && !dead.Load() {
						unanswered[i] = 0
					}
				}
			})
		}
		clients.Wait()
		cloning.Wait()
		f.stop()
		f.disk = left
	}
	f.start(&pebble.Options{FS: f.disk})
	for _, id := range unanswered {
		if id != 0 {
			f.say(fmt.Sprintf("@%d HINCRBY item:1 stock 1", id))
		}
	}
	f.wantFlushed(allItems, fmt.Sprintf("1:a:%d 2:b:0", ids.Load()))
}

func TestADamagedStoreIsRefused(t *testing.T) {
	f := setUp(t, "CREATE TABLE items (id INT PRIMARY KEY, body TEXT)", itemCache)
	for id := range 100 {
		f.want(fmt.Sprintf(`SET item:%d {"body":"%s"}`, id, strings.Repeat("x", 1000)), "0")
	}
	files, err := f.disk.List(Dir(f.Config))
	testserver.Must(t, err)
	for what, damage := range map[string]func(disk vfs.FS, path string){
		".log": func(disk vfs.FS, path string) {
			file, err := disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
			testserver.Must(t, err)
			content, _ := io.ReadAll(file)
			if at := bytes.Index(content, []byte("xxxx")); at >= 0 {
				_, err = file.WriteAt([]byte{'y'}, int64(at))
			}
			testserver.Must(t, errors.Join(err, file.Close()))
		},
		"marker.manifest": func(disk vfs.FS, path string) { testserver.Must(t, disk.Remove(path)) },
	} {
		disk := powerLoss(f.disk)
		for _, name := range files {
			if strings.Contains(name, what) {
				damage(disk, filepath.Join(Dir(f.Config), name))
			}
		}
		for range 2 { // the first attempt must not have cleared the damage away
			if b, err := open(f.Options, &pebble.Options{FS: roomyFS{disk, &f.free}}); err == nil {
				t.Errorf("with a damaged %s, the store opened with %d of 100 writes", what, b.snapshot().Last)
				_ = b.Close()
			}
		}
	}

	testserver.Must(t, f.store.db.Set(recordKey(metaRecord), []byte(`{"version":999}`), pebble.Sync))
	if _, err := open(f.Options, &pebble.Options{FS: roomyFS{powerLoss(f.disk), &f.free}}); !errors.Is(err, checkpoint.ErrNewerFormat) {
		t.Errorf("a newer store: %v", err)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add((&entry{offset: 9, answer: -3, receipt: write.Receipt{1}, accepted: time.UnixMilli(1), Change: write.Change{
		Cache: "item", Key: "item:1", Table: schema.TableName{DB: "shop", Name: "items"}, Kind: write.Put,
		Where: []write.Cell{{Column: "id", Text: "1"}}, Cells: []write.Cell{{Column: "a", Null: true}, {Column: "b"}},
	}}).encode(nil))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		d := newDecoder(encoded)
		first, err := d.entry(1)
		if err != nil {
			return
		}
		d = newDecoder(first.encode(nil))
		if second, err := d.entry(1); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v became %+v and %v", first, second, err)
		}
	})
}
