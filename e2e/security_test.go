package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// Every password in this file holds this, and no output may.
const hush = "hu5h"

// consolePassword is every deployment's in this file.
const consolePassword = "co" + hush

// wantDiscreet looks for a password in all that a running daemon shows, and in what the commands print.
func wantDiscreet(t *testing.T, n *harness.Node, commands ...[]string) {
	t.Helper()
	_, metrics := n.HTTP("/metrics")
	console := consoleViewer{t: t, url: "http://anyone:" + consolePassword + "@" + n.Listen}.get("/report.json")()
	if !strings.Contains(console, `"problems"`) {
		t.Fatalf("the console has no report: %s", console)
	}
	outputs := []string{metrics, console}
	for _, command := range append(commands, []string{"status", "--json"}, []string{"doctor"}) {
		outputs = append(outputs, n.Try(command...).Output())
	}
	for _, output := range append(outputs, n.Logs()) {
		if strings.Contains(output, hush) {
			t.Fatalf("a password shows in:\n%s", output)
		}
	}
}

func TestTLSAndPasswordsOnEveryServer(t *testing.T) {
	t.Parallel()
	cert, redisAddr := testserver.NewCertificate(t), testserver.FreeAddr(t)
	setup := notes
	setup.MySQLFlags = []string{"--ssl-cert=" + cert.CertFile, "--ssl-key=" + cert.KeyFile}
	setup.RedisFlags = []string{
		"--tls-port", testserver.Port(redisAddr), "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-ca-cert-file", cert.CertFile,
	}
	e := harness.New(t, setup)
	e.SQL(`CREATE USER app@'127.0.0.1' IDENTIFIED BY 'my@` + hush + `' REQUIRE SSL; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app@'127.0.0.1';
		GRANT SELECT ON ` + e.DB.Name + `.* TO app@'127.0.0.1'; GRANT CREATE, SELECT, INSERT, UPDATE ON cachesync.* TO app@'127.0.0.1'`)
	applyRedisFix(t, e, "ACL SETUSER app on >re/"+hush+" ~* +@all -@dangerous")
	broker, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.TLS(cert.TLS), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "app", "ka"+hush), kfake.Superuser("SCRAM-SHA-256", "app", "ka"+hush), kfake.Superuser("SCRAM-SHA-512", "app", "ka"+hush))
	testserver.Must(t, err)
	t.Cleanup(broker.Close)
	e.Configure(fmt.Sprintf(`
mysql: {dsn: "app:${MYSQL_PASSWORD}@tcp(%s)/%s", tls: {ca: %s}}
redis: {url: "rediss://app:${REDIS_PASSWORD}@%s", tls: {ca: %[3]s, cert: %[3]s, key: %[5]s}}
kafka: {brokers: [%q], partitions: 3, tls: {ca: %[3]s}, sasl: {user: app, password: "${KAFKA_PASSWORD}"}}
console: {password: %[7]s}`, e.DB.Server.Addr, e.DB.Name, cert.CertFile, redisAddr, cert.KeyFile, broker.ListenAddrs()[0], consolePassword))
	right := []string{"MYSQL_PASSWORD=my@" + hush, "REDIS_PASSWORD=re/" + hush, "KAFKA_PASSWORD=ka" + hush}

	e.Environ = right
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		e.Configure("kafka: {sasl: {mechanism: " + mechanism + "}}")
		e.Start()
		e.SQL("UPDATE notes SET body = UUID()")
		e.WantPresent("note")
		if mechanism == "plain" {
			wantDiscreet(t, e.Node)
		}
		e.Stop()
	}
	for variable, complaint := range map[string]string{
		"MYSQL_PASSWORD": "wrong password", "REDIS_PASSWORD": "refused the user or password in redis.url", "KAFKA_PASSWORD": "refused the user or password in kafka.sasl",
	} {
		e.Environ = slices.Concat(right, []string{variable + "=not" + hush})
		e.Launch()
		e.AwaitLog(complaint)
		e.Fails(1, []string{"doctor"}, complaint)
		wantDiscreet(t, e.Node, []string{"get", "note:1"}, []string{"wait", "--timeout", "100ms"}, []string{"checkpoint", "history"})
		e.Stop()
	}

	e.Environ = right
	e.Configure("mysql: {tls: {ca: " + testserver.NewCertificate(t).CertFile + "}}")
	e.Fails(1, []string{"doctor"}, "certificate")
}

func TestSentinelHasItsOwnPassword(t *testing.T) {
	t.Parallel()
	setup := notes
	setup.PrivateMySQL = false
	e := harness.New(t, setup)
	replica := testserver.StartRedis(t, "--replicaof", "127.0.0.1", testserver.Port(e.RedisServer.Addr))
	awaitReplica(e, replica)
	sentinel := redis.NewClient(&redis.Options{Addr: testserver.StartSentinel(t, e.RedisServer).Addr})
	defer sentinel.Close()
	testserver.Must(t, sentinel.Do(t.Context(), "acl", "setuser", "default", ">se"+hush).Err())
	applyRedisFix(t, e, "ACL SETUSER app on >re"+hush+" ~* +@all")
	e.Configure(fmt.Sprintf(`
redis: {url: "redis://app:re%s@", sentinel: {master: %s, addrs: [%q], password: "${SENTINEL_PASSWORD}"}}
console: {password: %s}`, hush, testserver.SentinelMaster, sentinel.Options().Addr, consolePassword))

	e.Environ = []string{"SENTINEL_PASSWORD=se" + hush}
	e.Start()
	e.SQL("UPDATE notes SET body = UUID()")
	e.WantPresent("note")
	wantDiscreet(t, e.Node)
	e.Stop()

	e.Environ = []string{"SENTINEL_PASSWORD=not" + hush}
	e.Launch()
	e.AwaitLog("WRONGPASS", "redis.sentinel")
	e.Fails(1, []string{"doctor"}, "WRONGPASS", "redis.sentinel")
	wantDiscreet(t, e.Node, []string{"get", "note:1"}, []string{"wait", "--timeout", "100ms"}, []string{"checkpoint", "history"})
}

// The gateway's password also passes between daemons, and a warm-up's URL may hold a token.
func TestGatewayPasswordAndWarmURLAreNotShown(t *testing.T) {
	t.Parallel()
	warm := fmt.Sprintf(`warm: {on_start: true, request: "http://app:u%s@%s/items/{id}?token=t%[1]s"}`, hush, testserver.FreeAddr(t))
	e := harness.New(t, writingSetup("behind", "", "gateway: {password: ga"+hush+"}\nconsole: {password: "+consolePassword+"}"))
	e.Configure(`caches: {page: {table: items, key: "page:{id}", format: opaque, ` + warm + `}}`)
	e.Start()
	stranger := e.NewNode("gateway: {password: not" + hush + "}")
	stranger.Start("--roles", "gateway")

	wantRefused := func(n *harness.Node, complaint string) {
		t.Helper()
		client := redis.NewClient(&redis.Options{Addr: n.Gateway, Password: "not" + hush, ReadTimeout: testserver.Patience, MaxRetries: -1})
		defer client.Close()
		err := client.HIncrBy(t.Context(), "item:1", "stock", 1).Err()
		if err == nil || !strings.Contains(err.Error(), complaint) || strings.Contains(err.Error(), hush) {
			t.Errorf("got %v, want %q and no password", err, complaint)
		}
	}
	wantRefused(e.Node, "WRONGPASS")
	wantRefused(stranger, "refused gateway.password")
	stranger.Fails(1, []string{"buffer", "flush"}, "refused gateway.password")
	awaitCommand(e, 1, []string{"status"}, "the warm-up of cache page failed")
	wantDiscreet(t, stranger, []string{"buffer", "flush"})
	wantDiscreet(t, e.Node)
}
