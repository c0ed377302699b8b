package write

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

const (
	receiptLife  = time.Hour
	expireEvery  = 256 // receipts; each time up to twice as many are deleted
	throughTries = 3
)

// through makes each write in a transaction of its own. Any process may, so it needs no owner.
type through struct {
	name     string
	source   *source.Source
	sink     *sink.Sink
	catalog  *Catalog
	receipts atomic.Uint64
}

func (t *through) write(ctx context.Context, request *Request) (result Result) {
	for range throughTries {
		var raced bool
		if result, raced = t.try(ctx, request); !raced {
			break
		}
	}
	if result.Err != nil {
		return result
	}
	// If Redis is away, the stream deletes the key once it is back.
	_ = t.sink.Delete(context.WithoutCancel(ctx), &request.Cache.Definition, []string{request.Key})
	if request.ID != "" && t.receipts.Add(1)%expireEvery == 1 {
		_, _ = t.source.Writes().ExecContext(ctx, "DELETE FROM "+source.Once.SQL()+" WHERE expires < UTC_TIMESTAMP() LIMIT ?", 2*expireEvery) // or next time
	}
	return result
}

// try reports whether the write failed in a way that another transaction may have caused.
func (t *through) try(ctx context.Context, request *Request) (result Result, raced bool) {
	target, err := t.catalog.Target(ctx, request.Cache)
	if err != nil {
		return Result{Err: Unavailable(err)}, false
	}
	result.Err = Transact(ctx, t.source, func(tx *sql.Tx) (err error) {
		do := func() (int64, error) {
			answer, err := target.make(ctx, tx, request)
			if raced = source.IsRace(err); isRefusal(err) {
				return 0, invalid("MySQL refused it: %v", err)
			}
			return answer, err
		}
		if request.ID == "" {
			result.N, err = do()
		} else {
			result.N, err = Once(ctx, tx, t.name, ReceiptOf(request.ID, request.Key), receiptLife, do)
		}
		return err
	})
	return result, raced
}

// make checks a request against its locked row, and makes the change.
func (t *Target) make(ctx context.Context, tx *sql.Tx, request *Request) (int64, error) {
	row := Row{absent: true}
	if where, ok := t.where(request.Key); ok {
		l := t.table.lookup(new(schema.Arena), where, t.used)
		if err := l.lock(ctx, tx, [][]Cell{where}); err != nil {
			return 0, fmt.Errorf("read the row: %w", err)
		}
		row = l.row(where)
	}
	change, answer, err := t.Check(request, row)
	if change == nil {
		return answer, err
	}
	p := planner{last: map[rowID]*operation{}, rows: map[rowID]Row{{t.table, identity(change.Where)}: row}}
	if err := p.add(t.table, change); err != nil {
		return 0, err
	}
	return answer, execute(ctx, tx, p.finish())
}
