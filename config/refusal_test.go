package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestRefusedCache(t *testing.T) {
	const (
		table  = `table: t; key: "k:{id}"; `
		opaque = table + "format: opaque; "
		query  = `key: "k:{id}"; query: SELECT 1; depends_on: [t]; `
	)
	// The keys of one cache, a line each. The fault is on the last line.
	for keys, want := range map[string]string{
		table + "tll: 1h":                                   `unknown key "tll"; the nearest is "ttl"`,
		table + "ttl_seconds: 1":                            `the nearest is "ttl"`,
		table + "Mode: rewrite":                             `the nearest is "mode"`,
		table + "table: u":                                  "already given on line 7",
		table + "ttl:":                                      "has no value",
		table + "ttl: 3600":                                 "with a unit",
		table + "ttl: 0":                                    "or never",
		table + "ttl: -1h":                                  "duration",
		table + "ttl: 1M":                                   "duration",
		table + "ttl: 99999999999d":                         "duration",
		table + "jitter: 10":                                "% sign",
		table + "jitter: NaN":                               "% sign",
		table + "mode: update":                              "[invalidate rewrite]",
		table + "columns: []":                               "empty",
		table + "columns: {id: 1}":                          "single value",
		table + "local: {size: 10000}":                      "with a unit",
		table + `local: {size: "1,5GB"}`:                    "with a unit",
		table + "filter: {error_rate: 0%}":                  "percentage",
		table + "hot: {copies: -1}":                         "whole number",
		table + "deletes: maybe":                            "true or false",
		table + "deletes: true":                             "add write",
		table + "writable: [a]":                             "add write",
		table + "min: {a: 0}":                               "add write",
		table + "write: behind; min: {a: 1e3}":              "decimal",
		table + "write: behind; writable: [b]; min: {a: 0}": "add it to writable",
		table + "refresh_after: 24h":                        "shorter than the ttl",
		table + "ttl: never; refresh_after: 1h":             "give a ttl",
		table + "format: list":                              "give a query",
		table + "query: SELECT 1":                           "a table or a query",
		table + "depends_on: [u]":                           "takes the place of table",
		table + "warm: {schedule: 61 * * * *}":              "five cron fields",
		table + "warm: {schedule: 0 0 30 2 *}":              "never comes",
		table + "warm: {after: [d]}":                        `no cache "d"; the nearest is "c"`,
		table + "warm: {after: c}":                          "cycle",
		table + "warm: {where: a, keys: SELECT 1}":          "move the condition",
		table + "warm: {request: hunter2}":                  "http://",
		opaque + "mode: rewrite":                            "application owns",
		opaque + "write: through":                           "application owns",
		opaque + "audit: 5":                                 "application owns",
		opaque + "warm: on_start":                           "add request",
		query + "write: behind":                             "cannot be written",
		query + "filter: bloom":                             "no such keys",
		query + "format: hash":                              "json, list, set or zset",
		query + "exclude: [a]":                              "only to a table",
		query + "warm: {where: a}":                          "needs a table",
		query + "warm: on_start":                            "add keys",
		query + "local: {preload: a > 0}":                   "needs a table",
		`key: "k:{id}"; query: SELECT 1`:                    "needs depends_on",
		`key: "k:{id}"; query: DELETE FROM t`:               "a SELECT",
		`key: "k:{id}"; depends_on: [t]`:                    "needs a query",
		`key: "k:{id}"; depends_on: {t: {di: id}}`:          "no such field",
		`key: "k:{id}"; depends_on: {t: id}`:                "{field: column}",
		`key: "k:{id}"; table: t_*; write: behind`:          "which shard",
		`key: "k:{id}"; table: a.b.c`:                       "backticks",
		`table: t; key: "{id}"`:                             "no fixed prefix",
		`table: t; key: "k"`:                                "{id}",
		`table: t; key: "cachesync:u:{id}"`:                 "bookkeeping",
		`table: t; key: "cache{name}"`:                      "bookkeeping",
		`table: t; key: {id}`:                               "in quotes",
		`table: t; key: {id}:user`:                          "in quotes",
		`table: t; key: “k:{id}”`:                           "curly quotes",
		`table: t; key: "k:${1}"`:                           "$${ for a literal",
	} {
		text := servers + "caches:\n  c:\n    " + strings.ReplaceAll(keys, "; ", "\n    ")
		mustRefuse(t, text, 7+strings.Count(keys, "; "), want)
	}
}

func TestRefusedFile(t *testing.T) {
	// What follows the servers. The fault is on the last line.
	for text, want := range map[string]string{
		"name: a{b}":                       "topics and keys",
		"```":                              "Markdown",
		"console: password:\u00a0hunter2":  "no-break",
		"listen: 7480":                     "host:port",
		"listen: http://localhost:7480":    "host:port",
		"gateway: {listen: ':7379'}":       "set gateway.password",
		"gateway: {listen: 'host:7379'}":   "set gateway.password",
		"kafka: {partitions: 2}":           "no brokers",
		"kafka: {sasl: {user: a}}":         "needs mechanism",
		"kafka: {tls: {ca: nowhere}}":      "no such file",
		"kafka: {tls: {ca: load.go}}":      "no certificate",
		"kafka: {tls: {cert: load.go}}":    "give both",
		"console:\n\tpassword: hunter2":    "tab",
		"console:\n\u00a0 password: x":     "no-break",
		"console:\n  password: *hunter2":   "in quotes",
		"console:\n  password: !hunter2":   "in quotes",
		"console:\n  password: &hunter2":   "in quotes",
		"console:\n  password: #hunter2":   "in quotes",
		"console:\n  password: @hunter2":   "in quotes",
		"console:\n  password: \"hun\\q\"": "backslash",
		"console: {password: a,hunter2}":   "commas",
		"console: {password:hunter2}":      "space after each colon",
		"console: {password: ${X}}":        "in quotes",
		"console: hunter2":                 "the keys are password",
		"caches: {a: {key: user:{id}}}":    "in quotes",
		"caches: {a: {table: t}}":          "key is missing",
		"caches: {a: {key: 'a:{id}'}}":     "table is missing",
		"caches: {'a{b}': {}}":             "cache's name",
		"caches: [a]":                      "`name: value` pairs",
		"caches: &a {<<: *a}":              "into itself",
		"caches: {}\n--- {name: b}":        "second YAML document",
		"name: caf\xe9 ":                   "UTF-8",

		"gateway: {listen: 'localhost:1', tls: true}":                                          "needs a certificate",
		"caches: {}\ngateway: {listen: '127.0.0.1:7480'}":                                      "another port",
		oneCache + `  b: {table: b, key: "user:{email}", format: opaque}`:                      "same key as the cache user on line 6",
		oneCache + "    warm: {after: b}\n  b: {table: b, key: 'b:{id}', warm: {after: user}}": "cycle",
	} {
		mustRefuse(t, servers+text, 5+strings.Count(text, "\n"), want)
	}
	mustRefuse(t, servers+"caches: {"+strings.Repeat("é", 129)+": {}}", 5, "up to 128")
	mustParse(t, servers+strings.Replace(oneCache, "user:\n", strings.Repeat("é", 128)+":\n", 1))
	mustRefuse(t, "# nothing\n", 0, "empty")
	mustRefuse(t, oneCache, 1, "mysql is missing")
	mustRefuse(t, servers, 1, "caches is missing")
	mustRefuse(t, strings.Replace(servers, "shop", "", 1)+oneCache, 7, "gives no database")
	mustRefuse(t, "redis: {url: 'redis://h/1', cluster: 'a:1'}", 1, "only database 0")
	mustRefuse(t, "redis: {url: 'rediss://h', tls: false}", 1, "asks for TLS")
	mustRefuse(t, "mysql: {dsn: '/shop?tls=true', tls: false}", 1, "keep one")
}

func TestOpaqueCachesMayShareKeys(t *testing.T) {
	mustParse(t, servers+"caches:\n  a: &a {table: a, key: 'k:{id}', format: opaque}\n  b: {<<: *a, table: b}")
}

func TestAliasBombs(t *testing.T) {
	long := strings.Repeat("a", 10_000) // so that the budget is spent in few steps
	merges := "&m0 {query: SELECT " + long + "}"
	for i := 1; i < 30; i++ {
		merges = fmt.Sprintf("&m%d {<<: [%s%s]}", i, merges, strings.Repeat(fmt.Sprintf(", *m%d", i-1), 8))
	}
	mustRefuse(t, servers+"caches: {a: "+merges+"}", 5, "aliases")

	var copies strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&copies, ", c%d: *a", i)
	}
	mustRefuse(t, servers+"caches: {a: &a {table: t, key: 'k:{id}', warm: {where: "+long+"}}"+copies.String()+"}", 5, "aliases")
}
