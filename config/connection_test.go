package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestVariables(t *testing.T) {
	t.Setenv("EMPTY", "")
	t.Setenv("LOADS", "3")
	t.Setenv("TTL", "never")
	t.Setenv("BROKERS", "a:1, b:2")
	t.Setenv("TRICKY", " ${LOADS}: #x ")
	c := mustParse(t, `
mysql: {dsn: /shop, max_loads: "${LOADS}", load_wait: "${EMPTY:-2}s", max_loads_per_second: "${EMPTY}"}
redis: {url: "redis://${NOT_SET:-h:1}"}
kafka: {brokers: "${BROKERS}"}
console: {password: "${TRICKY}$${LOADS}$$"}
`+oneCache+"    ttl: ${TTL}")
	equal(t, []any{c.MySQL.MaxLoads, c.MySQL.LoadWait, c.MySQL.MaxLoadsPerSecond}, []any{3, 2 * time.Second, 2000})
	equal(t, c.Redis.Addr, "h:1")
	equal(t, c.Kafka.Brokers, []string{"a:1", "b:2"})
	equal(t, string(c.Console.Password), " ${LOADS}: #x ${LOADS}$$")
	equal(t, c.Caches[0].TTL, 0)
}

func TestUnusedSections(t *testing.T) {
	for part, text := range map[Sections]string{
		UseMySQL:   "mysql: {dsn: 'app:${NOT_SET}@/shop', tls: {ca: nowhere}}\n" + oneCache,
		UseRedis:   "redis: {url: '${NOT_SET}'}\ncaches: {}",
		UseKafka:   "kafka: {brokers: ['${NOT_SET}:9092']}\ncaches: {}",
		UseGateway: "gateway: {listen: ':1', password: '${NOT_SET}', tls: {cert: nowhere, key: nowhere}}\ncaches: {}",
		UseConsole: "listen: ${NOT_SET}\ncaches: {}",
		UseDataDir: "buffer: {max_size: '${NOT_SET}MB'}\ncaches: {}",
		UseWarm:    "caches: {a: {table: d.t, key: 'a:{id}', warm: {request: '${NOT_SET}/a'}}}",
	} {
		if _, err := Parse([]byte(text), 0); err != nil {
			t.Errorf("unused: %v", err)
		}
		if _, err := Parse([]byte(text), part); err == nil || !strings.Contains(err.Error(), "NOT_SET is not set") {
			t.Errorf("used: got %v for %s", err, text)
		}
	}
	for _, text := range []string{"kafka: {brokerz: a}", "kafka: {partitions: many}"} {
		if _, err := Parse([]byte(text+"\ncaches: {}"), 0); err == nil {
			t.Errorf("%s passed, being unused", text)
		}
	}
}

func TestAnyPasswordFromAVariable(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		password := rapid.StringOf(rapid.RuneFrom([]rune(`@:/#?%&=+ ()[]{}$\"'a4é`))).Draw(r, "password")
		t.Setenv("PASSWORD", password)
		t.Setenv("WHOLE", "mysql://"+url.UserPassword("app", password).String()+"@db/shop")
		for _, dsn := range []string{"app:${PASSWORD}@tcp(db)/shop", "mysql://app:${PASSWORD}@${NOT_SET:-db:3306}/shop", "${WHOLE}"} {
			c, err := Parse([]byte("mysql:\n  dsn: "+dsn+"\nredis:\n  url: redis://:${PASSWORD}@cache/1\ncaches: {}"), UseAll)
			if err != nil {
				r.Fatalf("%s: %v", dsn, err)
			}
			if d := c.MySQL.Driver; d.User != "app" || d.Passwd != password || d.Addr != "db:3306" || d.DBName != "shop" {
				r.Fatalf("%s gave %s", dsn, d.FormatDSN())
			}
			if string(c.Redis.Password) != password || c.Redis.Addr != "cache:6379" || c.Redis.DB != 1 {
				r.Fatalf("redis.url gave %+v, %q", c.Redis, string(c.Redis.Password))
			}
		}
	})
}

func TestConnectionForms(t *testing.T) {
	for dsn, want := range map[string]string{
		"root@unix(/run/my.sock)/shop":                  "root@unix(/run/my.sock)/shop",
		"mysql://a:p%40@[::1]/a%2Fb?loc=UTC&timeout=5s": "a:p@@tcp([::1]:3306)/a%2Fb?timeout=5s",
		"app://pw@tcp(db:1)/shop":                       "app://pw@tcp(db:1)/shop",
		"MariaDB://a@h:1":                               "a@tcp(h:1)/",
	} {
		driver, err := ParseDSN(dsn)
		if err != nil {
			t.Fatalf("%s: %v", dsn, err)
		}
		equal(t, driver.FormatDSN(), want)
	}
	c, err := Parse([]byte("redis: {url: 'unix://pw@/run/r.sock?db=3'}\ncaches: {}"), UseRedis)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, c.Redis, Redis{Network: "unix", Addr: "/run/r.sock", Password: "pw", DB: 3})
}

func TestBadConnectionsKeepTheirSecrets(t *testing.T) {
	for _, dsn := range []string{
		"app:hunter2@db:3306/shop", "app:hunter2/x@tcp(db)", "app:a@/hunter2@tcp(db)", "app:hunter2@tcp(db)/shop?timeout=hunter2",
		"mysql://app:hunter2%@db/shop", "mysql://app:12/hunter2@db/shop", "mysql://app:12#hunter2@db", "postgres://app:hunter2@db/shop",
	} {
		mustRefuse(t, "mysql:\n  dsn: "+dsn, 2, "expected user:password@tcp")
	}
	mustRefuse(t, "mysql:\n  dsn: mysql://app:hunter2@db/shop?ssl-mode=REQUIRED", 2, "set mysql.tls")
	for _, address := range []string{"cache:6379", "redis://:12?hunter2@cache", "redis://:hunter2", "redis://cache/hunter2", "redis://cache?password=hunter2"} {
		mustRefuse(t, "redis:\n  url: "+address, 2, "expected redis://")
	}
}

func TestCertificatesLieBesideTheFile(t *testing.T) {
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"db"}, NotAfter: time.Now().Add(time.Hour)}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	dir := t.TempDir()
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(dir, name), data, 0o600) }
	if err := errors.Join(keyErr, certErr, marshalErr,
		write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		write("c.yaml", []byte(`
mysql: {dsn: tcp(db)/shop, tls: &tls {ca: cert.pem, cert: cert.pem, key: key.pem}}
redis: {url: "rediss://cache", tls: {<<: *tls, server_name: db}}
caches: {}`)),
	); err != nil {
		t.Fatal(err)
	}
	c, err := Load(filepath.Join(dir, "c.yaml"), UseAll)
	if err != nil {
		t.Fatal(err)
	}
	for _, got := range []*tls.Config{c.MySQL.Driver.TLS, c.Redis.TLS} {
		equal(t, got.ServerName, "db")
		if _, err := got.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: got.RootCAs, DNSName: got.ServerName}); err != nil {
			t.Error(err)
		}
	}
	equal(t, c.DataDir, filepath.Join(dir, "cachesync-data"))
}
