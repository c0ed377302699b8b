package main

import (
	"strings"
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestTourShowsRedisFollowingMySQL(t *testing.T) {
	var out strings.Builder
	d := open(t, &out)
	d.tour()
	d.invite()

	shown := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		`+ customer:ada@example.com [email:ada@example.com id:1 name:Ada]`,
		`- page:/products/2 ~ product:2 {"id":2,"name":"Teapot","price":"17.00","stock":40}`,
		`- customer:ada@example.com + customer:ada@example.org`,
		`ROLLBACK; (no key changed)`,
		`- cart:1:1 - cart:1:3 ~ product:1 {"id":1,"name":"Kettle","price":"34.90","stock":11}`,
		`Checked: all`,
		"Console: http://" + d.Listen + "/",
		`Sold 1000 in`,
		`redis GET product:1`,
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("the demo does not show %s:\n%s", want, &out)
		}
	}
}
