package impact

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func expectCascades(t *testing.T, catalog *Catalog, db, parent string, want ...string) {
	t.Helper()
	var got []string
	for _, c := range catalog.Cascades(schema.TableName{DB: db, Name: parent}) {
		text := c.Cache
		if c.OnDelete {
			text += " delete"
		}
		if c.OnUpdate {
			text += fmt.Sprint(" update", c.Referenced)
		}
		if c.Gives != nil {
			text += " gives" + strings.TrimPrefix(fmt.Sprint(c.Gives), "map")
		}
		got = append(got, text)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("%s cascades as %q, want %q", parent, got, want)
	}
}

func TestCascades(t *testing.T) {
	server := testserver.SharedMySQL(t)
	db := server.NewDatabase(t)
	exact := "utf8mb4_0900_bin"
	if server.MariaDB {
		exact = "utf8mb4_nopad_bin"
	}
	db.Run(t, `SET foreign_key_checks = 0;
		CREATE TABLE top (id int PRIMARY KEY);
		CREATE TABLE twin (ID int PRIMARY KEY, FOREIGN KEY (ID) REFERENCES top (id) ON DELETE CASCADE);
		CREATE TABLE leaf (twin int PRIMARY KEY, FOREIGN KEY (twin) REFERENCES twin (ID) ON DELETE CASCADE ON UPDATE CASCADE);

		CREATE TABLE owner (id int PRIMARY KEY);
		CREATE TABLE middle (id int PRIMARY KEY, owner int UNIQUE, FOREIGN KEY (owner) REFERENCES owner (id) ON DELETE SET NULL);
		CREATE TABLE tag (id int PRIMARY KEY, owner int, twice int AS (id * 2), FOREIGN KEY (owner) REFERENCES middle (owner) ON UPDATE CASCADE);

		CREATE TABLE staff (id int PRIMARY KEY, boss int, FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE CASCADE);
		CREATE TABLE hen (id int PRIMARY KEY, egg int, FOREIGN KEY (egg) REFERENCES egg (id) ON DELETE CASCADE);
		CREATE TABLE egg (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES hen (id) ON DELETE CASCADE);

		CREATE TABLE names (loose varchar(9) UNIQUE, padded varchar(9) COLLATE utf8mb4_bin UNIQUE, exact varchar(9) COLLATE `+exact+` UNIQUE) CHARSET utf8mb4;
		CREATE TABLE nick (loose varchar(9), padded varchar(9) COLLATE utf8mb4_bin, exact varchar(9) COLLATE `+exact+`,
			FOREIGN KEY (loose) REFERENCES names (loose) ON DELETE CASCADE,
			FOREIGN KEY (padded) REFERENCES names (padded) ON UPDATE CASCADE,
			FOREIGN KEY (exact) REFERENCES names (exact) ON DELETE SET NULL) CHARSET utf8mb4;

		CREATE TABLE strict (id int PRIMARY KEY, top int, FOREIGN KEY (top) REFERENCES top (id) ON DELETE RESTRICT);
		CREATE TABLE orphan (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES missing (id) ON DELETE CASCADE);
		SET foreign_key_checks = 1`)
	catalog := load(t, open(t, db, false),
		rowCache("leaf", db.Name, "leaf", "leaf:{twin}"),
		rowCache("tag", db.Name, "tag", "tag:{id}"),
		rowCache("twice", db.Name, "tag", "twice:{id}", "twice"),
		rowCache("staff", db.Name, "staff", "staff:{id}"),
		rowCache("egg", db.Name, "egg", "egg:{id}"),
		rowCache("loose", db.Name, "nick", "loose:{loose}", "loose"),
		rowCache("padded", db.Name, "nick", "padded:{padded}", "padded"),
		rowCache("exact", db.Name, "nick", "exact:{exact}", "exact"),
		rowCache("strict", db.Name, "strict", "strict:{id}"),
		rowCache("orphan", db.Name, "orphan", "orphan:{id}"),
		config.Definition{Name: "page", Key: "page:{twin}", Format: config.Opaque, DependsOn: []config.Dependency{
			{Table: schema.TablePattern{DB: db.Name, Name: "leaf"}, Fields: map[string]string{"twin": "twin"}},
		}},
	)
	expectCascades(t, catalog, db.Name, "top", "leaf delete gives[twin:id]", "page delete")
	expectCascades(t, catalog, db.Name, "twin", "leaf delete update[id] gives[twin:id]", "page delete update[id]")
	expectCascades(t, catalog, db.Name, "leaf")
	expectCascades(t, catalog, db.Name, "owner", "tag delete")
	expectCascades(t, catalog, db.Name, "middle", "tag update[owner]")
	expectCascades(t, catalog, db.Name, "staff", "staff delete")
	expectCascades(t, catalog, db.Name, "hen", "egg delete", "egg delete gives[id:id]")
	expectCascades(t, catalog, db.Name, "names", "exact delete", "exact delete gives[exact:exact]", "loose delete", "padded delete", "padded update[padded]")
	expectCascades(t, catalog, db.Name, "missing", "orphan delete")
	if unreadable := catalog.Unreadable(); len(unreadable) > 0 {
		t.Errorf("cannot read %v", unreadable)
	}
	if logged := !server.MariaDB && server.Version >= "9.6"; logged != (len(catalog.AllCascades()) == 0) {
		t.Errorf("%s has %d parents with unlogged cascades", server.Version, len(catalog.AllCascades()))
	}
}

func TestAnyTableMayCascadeThroughAnUnreadableParent(t *testing.T) {
	server := testserver.SharedMySQL(t)
	db, other := server.NewDatabase(t), server.NewDatabase(t)
	other.Run(t, `CREATE TABLE top (id int PRIMARY KEY);
		CREATE TABLE parent (id int PRIMARY KEY, top int, FOREIGN KEY (top) REFERENCES top (id) ON DELETE CASCADE)`)
	db.Run(t, "CREATE TABLE child (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES "+other.Name+".parent (id) ON DELETE CASCADE)")
	src, child := open(t, db, false), rowCache("child", db.Name, "child", "child:{id}")

	catalog := load(t, src, child)
	if got, want := catalog.Unreadable(), []schema.TableName{{DB: other.Name, Name: "parent"}}; !slices.Equal(got, want) {
		t.Errorf("cannot read %v, want %v", got, want)
	}
	expectCascades(t, catalog, other.Name, "top", "child delete")
	expectCascades(t, catalog, "any", "table", "child delete")
	expectCascades(t, catalog, "cachesync", "heartbeat")

	db.Run(t, "GRANT SELECT ON *.* TO "+db.Name)
	catalog = load(t, src, child)
	expectCascades(t, catalog, other.Name, "top", "child delete")
	expectCascades(t, catalog, other.Name, "parent", "child delete gives[id:id]")
	expectCascades(t, catalog, "any", "table")
}

func TestANewGlobalGrantShowsTriggersAtOnce(t *testing.T) {
	db := testserver.SharedMySQL(t).NewDatabase(t)
	db.Run(t, `CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int); CREATE TABLE c (id int);
		CREATE TRIGGER t AFTER INSERT ON b FOR EACH ROW DELETE FROM a`)
	src, a := open(t, db, false), rowCache("a", db.Name, "a", "a:{id}")
	load(t, src, a)
	db.Run(t, "GRANT SELECT, SHOW VIEW, TRIGGER ON *.* TO "+db.Name)
	catalog := load(t, src, a)
	for table, want := range map[string]int{"b": 1, "c": 0} {
		if got := catalog.Statement(logged("INSERT INTO "+table+" VALUES (1)", "db="+db.Name)); len(got.Caches) != want {
			t.Errorf("a write to %s resyncs %v", table, got.Caches)
		}
	}
}

func BenchmarkLoad500Tables(b *testing.B) {
	db := testserver.SharedMySQL(b).NewDatabase(b)
	db.Run(b, "CREATE TABLE parent (id int PRIMARY KEY)")
	for i := range 500 {
		db.Run(b, fmt.Sprintf("CREATE TABLE shard_%d (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)", i))
	}
	src := open(b, db, false)
	for b.Loop() {
		load(b, src, rowCache("shard", db.Name, "shard_*", "shard:{id}"))
	}
}
