package impact

import (
	"encoding/binary"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func rowCache(name, db, table, key string, columns ...string) config.Definition {
	return config.Definition{Name: name, Table: schema.TablePattern{DB: db, Name: table}, Key: key, Format: config.JSON, Columns: columns}
}

func shopCaches() []config.Definition {
	user := rowCache("user", "shop", "users", "user:{id}")
	user.Exclude = []string{"note"}
	return []config.Definition{
		user,
		rowCache("email", "shop", "users", "email:{email}", "id"),
		rowCache("initial", "shop", "users", "initial:{id}", "initial"),
		rowCache("profile", "shop", "profiles", "profile:{user_id}"),
		rowCache("order", "shop", "orders_*", "order:{id}", "total", "touched"),
		rowCache("size", "shop", "größe", "size:{id}"),
		{
			Name: "offer", Key: "offer:{id}", Format: config.JSON, Query: "SELECT stock FROM on_offer WHERE id = :id",
			DependsOn: []config.Dependency{{Table: schema.TablePattern{DB: "shop", Name: "items"}}},
		},
	}
}

// open connects as root, or as a new user who may only SELECT from db.
func open(t testing.TB, db *testserver.Database, root bool) *source.Source {
	t.Helper()
	dsn := db.DSN
	if !root {
		db.Run(t, "CREATE USER IF NOT EXISTS "+db.Name+"; GRANT SELECT ON "+db.Name+".* TO "+db.Name)
		dsn = db.Name + strings.TrimPrefix(dsn, "root")
	}
	parsed, err := config.ParseDSN(dsn)
	testserver.Must(t, err)
	src, err := source.Open(config.MySQL{Driver: parsed, MaxLoads: 1, MaxLoadsPerSecond: 1})
	testserver.Must(t, err)
	t.Cleanup(func() { _ = src.Close() })
	return src
}

func load(t testing.TB, src *source.Source, caches ...config.Definition) *Catalog {
	t.Helper()
	catalog, err := Load(t.Context(), src, caches)
	testserver.Must(t, err)
	return catalog
}

var createShop sync.Once

func shopCatalog(t testing.TB, root bool) *Catalog {
	t.Helper()
	server := testserver.SharedMySQL(t)
	createShop.Do(func() {
		script, err := os.ReadFile("testdata/shop.sql")
		testserver.Must(t, err)
		server.CreateDatabase(t, "shop").Run(t, string(script))
	})
	return load(t, open(t, server.Open(t, "shop"), root), shopCaches()...)
}

// example is a line of testdata/statements.txt.
type example struct {
	line, want string
	options    []string
	statement  Statement
}

func readExamples(t testing.TB) (examples []example) {
	t.Helper()
	text, err := os.ReadFile("testdata/statements.txt")
	testserver.Must(t, err)
	escape := regexp.MustCompile(`\\n|\\x..`)
	for line := range strings.Lines(string(text)) {
		parts := strings.SplitN(line, "|", 3)
		if len(parts) < 3 || line[0] == '#' {
			continue
		}
		e := example{line: strings.TrimSpace(line), want: strings.TrimSpace(parts[0]), options: strings.Fields(parts[1])}
		e.statement = logged(escape.ReplaceAllStringFunc(strings.TrimSpace(parts[2]), func(code string) string {
			unquoted, _ := strconv.Unquote(`"` + code + `"`)
			return unquoted
		}), e.options...)
		examples = append(examples, e)
	}
	return examples
}

func logged(text string, options ...string) Statement {
	s := Statement{DB: "shop", Text: text, Stale: slices.Contains(options, "stale")}
	var flags uint32
	var mode uint64
	var databases []byte
	collation := uint16(255)
	for _, option := range options {
		flags |= map[string]uint32{"nochecks": flagNoForeignKeyChecks}[option]
		mode |= map[string]uint64{"ansi": modeANSIQuotes, "nobackslash": modeNoBackslash}[option]
		if id, ok := map[string]uint16{"latin1": 8, "gbk": 28, "armscii8": 32}[option]; ok {
			collation = id
		}
		if db, ok := strings.CutPrefix(option, "db="); ok {
			s.DB = db
		}
		if list, ok := strings.CutPrefix(option, "dbs="); ok {
			databases = append([]byte{statusUpdatedDBs, byte(1 + strings.Count(list, ","))}, strings.ReplaceAll(list+",", ",", "\x00")...)
		}
	}
	vars := binary.LittleEndian.AppendUint32([]byte{statusFlags}, flags)
	vars = binary.LittleEndian.AppendUint64(append(vars, statusSQLMode), mode)
	vars = binary.LittleEndian.AppendUint16(append(vars, "\x06\x03std\x04"...), collation)
	s.StatusVars = append(append(vars, "\xff\x00\xff\x00\x0b\x04root\x01%"...), databases...)
	return s
}

func TestStatements(t *testing.T) {
	limited, root := shopCatalog(t, false), shopCatalog(t, true)
	for _, e := range readExamples(t) {
		catalog := limited
		if slices.Contains(e.options, "root") {
			catalog = root
		}
		catalog.foldCase = slices.Contains(e.options, "fold")
		catalog.mariaDB = slices.Contains(e.options, "mariadb")

		names, reload := strings.CutSuffix(e.want, "+")
		var want []string
		for _, each := range shopCaches() {
			if names == "all" || slices.Contains(strings.Split(names, ","), each.Name) {
				want = append(want, each.Name)
			}
		}
		slices.Sort(want)
		got := catalog.Statement(e.statement)
		if !slices.Equal(got.Caches, want) || got.Reload != reload {
			t.Errorf("%s\n\tgot %+v", e.line, got)
		}
		if (got.Reason == "") != (len(want) == 0) || strings.Contains(got.Reason, "secret") {
			t.Errorf("%s\n\thas the reason %q", e.line, got.Reason)
		}
	}
}

func TestHugeStatementsTakeLittleMemory(t *testing.T) {
	catalog := shopCatalog(t, true)
	var distinct strings.Builder
	for i := range 5 * maxNames {
		distinct.WriteString(" OR a" + strconv.Itoa(i))
	}
	for text, want := range map[string]int{
		"INSERT INTO profiles VALUES (1, '" + strings.Repeat("users ", 1<<20) + "')":    1,
		"INSERT INTO profiles VALUES (0, '')" + strings.Repeat(", (1, 'users')", 1<<16): 1,
		"DELETE FROM profiles WHERE " + strings.Repeat("(", 1<<20):                      1,
		"ALTER TABLE profiles MODIFY bio enum(''" + strings.Repeat(",'a'", 1<<15) + ")": 1,
		"DELETE FROM log WHERE a" + distinct.String():                                   len(shopCaches()),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		effect := catalog.Statement(logged(text))
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; len(effect.Caches) != want || allocated > 8<<20 {
			t.Errorf("%.40s: resyncs %v, want %d caches; allocated %d bytes", text, effect.Caches, want, allocated)
		}
	}
}

// A stale catalog may only ever add caches.
func FuzzStatement(f *testing.F) {
	for _, e := range readExamples(f) {
		f.Add(e.statement.Text, e.statement.StatusVars, slices.Contains(e.options, "mariadb"))
	}
	f.Fuzz(func(t *testing.T, text string, vars []byte, mariaDB bool) {
		catalog, err := newCatalog(source.Server{MariaDB: mariaDB}, source.Programs{DefaultDB: "shop", Complete: true}, shopCaches())
		testserver.Must(t, err)
		catalog.add(readTable(schema.TableName{DB: "shop", Name: "users"}, text))
		catalog.add(readTable(schema.TableName{DB: "shop", Name: "profiles"},
			"CREATE TABLE p (user_id int, CONSTRAINT c FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)"))

		statement := Statement{DB: "shop", Text: text, StatusVars: vars}
		fresh := catalog.Statement(statement)
		statement.Stale = true
		stale := catalog.Statement(statement)
		for _, name := range fresh.Caches {
			if readSession(vars).databases == nil && !slices.Contains(stale.Caches, name) {
				t.Errorf("resyncs %v, but only %v when stale", fresh.Caches, stale.Caches)
			}
		}
	})
}
