package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// Every scenario trusts Compare, so it is checked against values written out in full.
func TestCompareFindsEachKindOfDifference(t *testing.T) {
	for _, masters := range []int{0, 3} {
		t.Run(fmt.Sprint(masters, " masters"), func(t *testing.T) {
			t.Parallel()
			e := New(t, Setup{
				Masters: masters,
				Schema: `CREATE TABLE t (id INT PRIMARY KEY, tag VARCHAR(9) CHARSET latin1, n INT(4) ZEROFILL, price DECIMAL(5,2),
						f FLOAT, raw BINARY(2), at TIMESTAMP(3) NULL, secret TEXT);
					SET time_zone = '+02:00';
					INSERT INTO t VALUES (1, 'é:%', 7, 1.5, 1.2345678, 'a', '2027-01-02 05:04:05.12', 'x');
					INSERT INTO t (id, tag) VALUES (2, ''), (3, NULL), (4, NULL)`,
				Caches: `
					row: {table: t, key: "row:{id}", exclude: [secret]}
					tag: {table: t, key: "tag:{tag}:{id}", format: hash, columns: [tag, n]}`,
			})
			ctx := t.Context()
			const first = `{"id":1,"tag":"é:%","n":7,"price":"1.50","f":1.2345678,"raw":"YQA=","at":"2027-01-02T03:04:05.120Z"}`
			check := func(want string) {
				t.Helper()
				if got := e.Compare().String(); !strings.HasPrefix(got, want) {
					t.Errorf("got %s\nwant %s", got, want)
				}
			}

			check("0 right, 0 wrong, 0 orphans, 6 missing")
			e.Redis.Set(ctx, "row:1", first, 0)
			e.Redis.HSet(ctx, "tag:é%3A%25:1", "tag", "é:%", "n", "7")
			e.Redis.HSet(ctx, "tag::2", "tag", "")
			e.Redis.Set(ctx, "row:1:orders", "another's", 0)
			check("3 right, 0 wrong, 0 orphans, 3 missing")
			e.Fill()
			check("6 right, 0 wrong, 0 orphans, 0 missing")

			e.Redis.Set(ctx, "row:1", strings.Replace(first, `"1.50"`, "1.50", 1), 0)
			e.Redis.HSet(ctx, "tag::2", "n", "")
			e.Redis.Del(ctx, "row:3")
			e.Redis.HSet(ctx, "row:3", "id", "3")
			e.SQL("DELETE FROM t WHERE id = 4")
			check("2 right, 3 wrong, 1 orphans, 0 missing")
		})
	}
}
