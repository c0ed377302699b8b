package e2e

import (
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
)

// A hash has a field for a JSON column that holds the value null, and none for NULL, whichever way the row came.
func TestJSONNullIsNotNULL(t *testing.T) {
	harness.BothRoutes(t, harness.Setup{
		Schema: `CREATE TABLE docs (id INT PRIMARY KEY, n INT, a JSON, b JSON); CREATE TABLE notes LIKE docs;
			INSERT INTO notes VALUES (1, 0, 'null', NULL)`,
		Caches: `doc: {table: docs, key: "doc:{id}", format: hash, mode: rewrite}
note: {table: notes, key: "note:{id}", format: hash, write: behind}`,
		Gateway: true, Config: onlyWhenAsked,
	}, func(t *testing.T, e *harness.Env) {
		e.Start()
		e.SQL(`INSERT INTO docs VALUES (1, 0, 'null', NULL), (2, 0, NULL, 'null'), (3, 0, 'null', 'null'), (4, 0, '{"a":null}', '"null"');
			UPDATE docs SET n = 1 WHERE id > 1; UPDATE docs SET a = 'null', b = NULL WHERE id = 2`)
		e.WantPresent("doc")

		w := writerOf(t, e.Node)
		w.want("DEL doc:1", "1", "HMGET doc:1 a b", "[null <nil>]", "HMGET note:1 a b", "[null <nil>]")
		w.want("SET note:1 "+w.say("GET note:1"), "OK", "HINCRBY note:1 n 1", "1", "HMGET note:1 a b", "[null <nil>]", "CS.FLUSH", "OK")
		if got := e.DB.Text(t, "SELECT CONCAT_WS(' ', n, a, b IS NULL) FROM notes"); got != "1 null 1" {
			t.Errorf("after the row was written back, MySQL has %s", got)
		}
		w.want("HSET note:1 b null", "1", "HMGET note:1 a b", "[null null]", "CS.FLUSH", "OK")
		e.WantRight()
	})
}
