package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// Every password in this file holds this, and no output may.
const hush = "hu5h"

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
console: {password: co%[7]s}`, e.DB.Server.Addr, e.DB.Name, cert.CertFile, redisAddr, cert.KeyFile, broker.ListenAddrs()[0], hush))
	right := []string{"MYSQL_PASSWORD=my@" + hush, "REDIS_PASSWORD=re/" + hush, "KAFKA_PASSWORD=ka" + hush}

	wantDiscreet := func() {
		t.Helper()
		_, metrics := e.HTTP("/metrics")
		for _, output := range []string{e.Logs(), metrics, e.Try("status", "--json").Output(), e.Try("doctor").Output()} {
			if strings.Contains(output, hush) {
				t.Fatalf("a password shows in:\n%s", output)
			}
		}
	}
	e.Environ = right
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		e.Configure("kafka: {sasl: {mechanism: " + mechanism + "}}")
		e.Start()
		e.SQL("UPDATE notes SET body = UUID()")
		e.WantPresent("note")
		if mechanism == "plain" {
			wantDiscreet()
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
		wantDiscreet()
		e.Stop()
	}

	e.Environ = right
	e.Configure("mysql: {tls: {ca: " + testserver.NewCertificate(t).CertFile + "}}")
	e.Fails(1, []string{"doctor"}, "certificate")
}
