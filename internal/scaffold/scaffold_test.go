package scaffold

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func survey(t *testing.T, dsn string, patterns ...schema.TablePattern) (*Draft, error) {
	t.Helper()
	driver, err := config.ParseDSN(dsn)
	testserver.Must(t, err)
	return Survey(t.Context(), driver, patterns)
}

func TestDraftLoadsAndReadsRows(t *testing.T) {
	db := testserver.SharedMySQL(t).NewDatabase(t)
	tables := []struct{ name, columns, row, key, value string }{
		{"users", "id INT PRIMARY KEY, email CHAR(9) UNIQUE, passwordHash TEXT, ` api key` TEXT", "1, 'e', 'p', 'k'", "users:1", `{"id":1,"email":"e"}`},
		{"stock", "sku CHAR(9), shop INT, PRIMARY KEY (shop, sku)", "'a', 2", "stock:2:a", `{"sku":"a","shop":2}`},
		{"codes", "a INT UNIQUE, b INT NOT NULL UNIQUE", "1, 2", "codes:2", `{"a":1,"b":2}`},
		{"sessions", "token CHAR(9) PRIMARY KEY, id INT UNIQUE", "'t', 3", "sessions:3", `{"id":3}`},
		{"a.b: #`\"${Y}", "`my id` INT PRIMARY KEY, `${secret}` INT", "4, 0", "a_b_Y_:4", `{"my id":4}`},
		{"a b", "id INT PRIMARY KEY", "5", "a_b:5", `{"id":5}`},
		{"a-b", "id INT PRIMARY KEY", "6", "a_b_2:6", `{"id":6}`},
		{"null", "`a$` INT PRIMARY KEY", "7", "null:7", `{"a$":7}`},
		{"订单", "编号 INT PRIMARY KEY", "8", "订单:8", `{"编号":8}`},
		{"cachesync", "id INT PRIMARY KEY", "9", "cachesync_2:9", `{"id":9}`},
	}
	for _, table := range tables {
		db.Run(t, fmt.Sprintf("CREATE TABLE %s (%s); INSERT INTO %[1]s VALUES (%[3]s)", schema.Quote(table.name), table.columns, table.row))
	}
	db.Run(t, "CREATE TABLE `log\nlines` (a INT); CREATE TABLE `all*` (id INT PRIMARY KEY); CREATE TABLE braces (`{a}` INT PRIMARY KEY);"+
		"CREATE TABLE resets (token CHAR(9) PRIMARY KEY); CREATE VIEW v AS SELECT id FROM users")
	const password = `hunter2@:/#"${A}`
	db.Run(t, fmt.Sprintf("CREATE USER drafter IDENTIFIED BY '%s'; GRANT SELECT ON %s.* TO drafter", password, db.Name))
	t.Cleanup(func() { _, _ = db.Exec("DROP USER drafter") })

	_, address, _ := strings.Cut(db.DSN, "@")
	draft, err := survey(t, "drafter:"+password+"@"+address, schema.TablePattern{DB: db.Name, Name: "*"}, schema.TablePattern{DB: db.Name, Name: "users"})
	testserver.Must(t, err)
	text := string(draft.YAML())
	for _, want := range []string{"set MYSQL_PASSWORD", "# `log lines` is skipped: it has no primary", "# `all*` is skipped", "# braces is skipped", "# resets is skipped"} {
		if !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Fatalf("want %q and no password in:\n%s", want, text)
		}
	}

	t.Setenv(PasswordVariable, password)
	cfg, err := config.Parse([]byte(text), config.UseAll)
	testserver.Must(t, err)
	src, err := source.Open(cfg.MySQL)
	testserver.Must(t, err)
	defer src.Close()
	if len(cfg.Caches) != len(tables) {
		t.Fatalf("want %d caches in:\n%s", len(tables), text)
	}
	for _, table := range tables {
		name, _, _ := strings.Cut(table.key, ":")
		if cfg.Cache(name) == nil {
			t.Fatalf("no cache %s in:\n%s", name, text)
		}
		binding, err := src.Bind(t.Context(), cfg.Cache(name).Definition)
		testserver.Must(t, err)
		values, err := binding.Load(t.Context(), []string{table.key})
		testserver.Must(t, err)
		if got := string(values[0].JSON); got != table.value {
			t.Errorf("%s: got %s, want %s", table.key, got, table.value)
		}
	}
}

func TestNothingToDraft(t *testing.T) {
	db := testserver.SharedMySQL(t).NewDatabase(t)
	db.Run(t, "CREATE TABLE log (a INT)")
	for name, want := range map[string]string{"log": "no primary or unique key", "lgo": "no table matches"} {
		if _, err := survey(t, db.DSN, schema.TablePattern{DB: db.Name, Name: name}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}

func TestLooksSecret(t *testing.T) {
	for want, columns := range map[bool]string{
		true:  "password PASSWD user_pass pwd encryptedPassword remember_token accesstoken APIKey client_secret2 otp pw_salt card_number SSN",
		false: "id passenger passport secretary shipping spin token_id password_changed_at sort_key content_hash card_notes",
	} {
		for column := range strings.FieldsSeq(columns) {
			if looksSecret(column) != want {
				t.Errorf("%s: want %t", column, want)
			}
		}
	}
}
