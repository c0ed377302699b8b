package config

import (
	"crypto/tls"
	"net"
	"strings"
	"time"
)

// DefaultName is the name of a deployment whose file gives none.
const DefaultName = "cachesync"

var deploymentName = matchingUpTo(64, `[A-Za-z0-9][\w.-]*`, "up to 64 letters, digits, dots, dashes and underscores, the first a letter or digit, since it goes into topics and keys")

func (c *Config) decode(v value) error {
	c.Name, c.DataDir, c.Listen = DefaultName, "cachesync-data", "127.0.0.1:7480"
	c.MySQL = MySQL{MaxLoads: 8, MaxLoadsPerSecond: 2000, LoadWait: time.Second}
	c.Redis.Network = "tcp"
	c.Buffer = Buffer{FlushEvery: 100 * time.Millisecond, MaxSize: 1 << 30}
	g, err := v.fields(fields{
		"name":     into(&c.Name, deploymentName),
		"data_dir": section(UseDataDir, into(&c.DataDir, verbatim)),
		"listen":   section(UseConsole, into(&c.Listen, address)),
		"console":  section(UseConsole, mapping(fields{"password": secret(&c.Console.Password)})),
		"mysql":    section(UseMySQL, c.MySQL.decode),
		"redis":    section(UseRedis, c.Redis.decode),
		"kafka":    section(UseKafka, func(v value) error { c.Kafka = new(Kafka); return c.Kafka.decode(v) }),
		"gateway":  section(UseGateway, c.Gateway.decode),
		"buffer": section(UseDataDir, mapping(fields{
			"flush_every": into(&c.Buffer.FlushEvery, duration),
			"max_size":    into(&c.Buffer.MaxSize, size),
		})),
		"caches": func(value) error { return nil }, // read last: they need the name and the DSN's database
	})
	if err != nil {
		return err
	}
	c.DataDir = v.resolve(c.DataDir)
	if err := g.check(
		rule{v.use&UseMySQL != 0 && !g.has("mysql"), "", "mysql is missing; add mysql: {dsn: \"user:password@tcp(host:3306)/database\"}"},
		rule{v.use&UseRedis != 0 && !g.has("redis"), "", "redis is missing; add redis: {url: \"redis://host:6379\"}"},
		rule{!g.has("caches"), "", "caches is missing; add caches: {user: {table: users, key: \"user:{id}\"}}"},
		rule{c.Gateway.Listen != "" && c.Gateway.Listen == c.Listen && !strings.HasSuffix(c.Listen, ":0"), "gateway", "it has the same address as listen; give it another port"},
	); err != nil {
		return err
	}
	return c.decodeCaches(g.at("caches"))
}

func (m *MySQL) decode(v value) error {
	var secure *tls.Config
	g, err := v.fields(fields{
		"dsn": func(v value) error {
			return v.scalar(true, func(text string) (err error) {
				m.Driver, err = ParseDSN(strings.TrimSpace(text))
				return err
			})
		},
		"tls":                  tlsInto(&secure),
		"max_loads":            into(&m.MaxLoads, upTo(10_000)),
		"max_loads_per_second": into(&m.MaxLoadsPerSecond, count),
		"load_wait":            into(&m.LoadWait, duration),
	})
	if err != nil {
		return err
	}
	if m.Driver == nil {
		return g.check(rule{true, "dsn", "the dsn is missing; give one such as user:password@tcp(host:3306)/database"})
	}
	if secure != nil {
		if secure.ServerName == "" { // the driver would fill it in, but the binlog client does not
			secure.ServerName, _, _ = net.SplitHostPort(m.Driver.Addr)
		}
		m.Driver.TLS = secure
	}
	return g.check(rule{g.has("tls") && m.Driver.TLSConfig != "", "tls", "the dsn has a tls parameter too; keep one of the two"})
}

func (r *Redis) decode(v value) error {
	var secure bool
	g, err := v.fields(fields{
		"url": func(v value) error {
			return v.scalar(true, func(text string) (err error) {
				secure, err = r.parseURL(strings.TrimSpace(text))
				return err
			})
		},
		"tls":      tlsInto(&r.TLS),
		"cluster":  list(&r.Cluster, address),
		"sentinel": func(v value) error { r.Sentinel = new(Sentinel); return r.Sentinel.decode(v) },
	})
	if err != nil {
		return err
	}
	if secure && r.TLS == nil {
		r.TLS = newTLS()
	}
	return g.check(
		rule{r.Addr == "" && r.Cluster == nil && r.Sentinel == nil, "url", "the url is missing; give one such as redis://host:6379"},
		rule{secure && g.has("tls") && g.at("tls").is(no...), "tls", "it is off, but rediss:// asks for TLS; remove it, or write redis://"},
		rule{r.Cluster != nil && r.Sentinel != nil, "sentinel", "a cluster has no sentinels; keep one of cluster and sentinel"},
		rule{r.Cluster != nil && r.DB != 0, "url", "a cluster has only database 0; remove the number"},
	)
}

func (s *Sentinel) decode(v value) error {
	g, err := v.fields(fields{
		"master":   into(&s.Master, verbatim),
		"addrs":    list(&s.Addrs, address),
		"password": secret(&s.Password),
	})
	if err != nil {
		return err
	}
	return g.check(rule{s.Master == "" || s.Addrs == nil, "", `it needs both master and addrs, as in {master: main, addrs: ["host:26379"]}`})
}

func (k *Kafka) decode(v value) error {
	k.Partitions, k.Retention = 8, 3*24*time.Hour
	g, err := v.fields(fields{
		"brokers":     list(&k.Brokers, address),
		"partitions":  into(&k.Partitions, upTo(1024)),
		"replication": into(&k.Replication, upTo(32)),
		"retention":   into(&k.Retention, duration),
		"sasl":        func(v value) error { k.SASL = new(SASL); return k.SASL.decode(v) },
		"tls":         tlsInto(&k.TLS),
	})
	if err != nil {
		return err
	}
	return g.check(rule{k.Brokers == nil, "brokers", `there are no brokers; list them, as in brokers: ["host:9092"], or remove the kafka section to pass changes in process`})
}

func (s *SASL) decode(v value) error {
	g, err := v.fields(fields{
		"mechanism": into(&s.Mechanism, oneOf("plain", "scram-sha-256", "scram-sha-512")),
		"user":      into(&s.User, verbatim),
		"password":  secret(&s.Password),
	})
	if err != nil {
		return err
	}
	return g.check(rule{s.Mechanism == "" || s.User == "" || s.Password == "", "", "it needs mechanism (plain, scram-sha-256 or scram-sha-512), user and password"})
}

func (w *Gateway) decode(v value) error {
	g, err := v.fields(fields{
		"listen":    zeroOn(&w.Listen, into(&w.Listen, address), no...),
		"advertise": into(&w.Advertise, address),
		"password":  secret(&w.Password),
		"tls":       tlsInto(&w.TLS),
	})
	if err != nil {
		return err
	}
	on := w.Listen != ""
	return g.check(
		rule{on && !Loopback(w.Listen) && w.Password == "", "listen", "other machines can reach this address; set gateway.password, or listen on 127.0.0.1"},
		rule{on && w.TLS != nil && w.TLS.Certificates == nil, "tls", "a server needs a certificate; give {cert: FILE, key: FILE}"},
	)
}
