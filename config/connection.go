package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The errors of the URL and DSN parsers quote their input, so none is passed on.
const encodeHint = "in a URL, percent-encode any of @ / ? # % in the password, or take it from a ${VARIABLE}"

var (
	errDSN      = errors.New("expected user:password@tcp(host:3306)/database or mysql://user:password@host:3306/database; " + encodeHint)
	errRedisURL = errors.New("expected redis://user:password@host:6379/0 (only the host is required), rediss:// for TLS, or unix:///path?db=0; " + encodeHint)
)

// parseURL refuses a URL in which part of the password would pass for a host or a path, and so reach the logs.
func parseURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && u.Opaque == "" && !strings.Contains(text, "#") && !strings.Contains(u.EscapedPath()+u.RawQuery, "@")
}

func hostPort(u *url.URL, defaultPort string) (string, error) {
	return address(net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), defaultPort)))
}

// ParseDSN reads either form of mysql.dsn. Its errors do not quote the text.
func ParseDSN(text string) (*mysql.Config, error) {
	var credentials *url.Userinfo
	// Any other word before :// is a user whose password starts with two slashes.
	if scheme, _, _ := strings.Cut(strings.ToLower(text), "://"); scheme == "mysql" || scheme == "mariadb" {
		u, ok := parseURL(text)
		if !ok || u.Scheme == "" {
			return nil, errDSN
		}
		addr, err := hostPort(u, "3306")
		if err != nil {
			return nil, errDSN
		}
		credentials = u.User
		text = "tcp(" + addr + ")/" + url.PathEscape(strings.Trim(u.Path, "/")) + "?" + strings.ReplaceAll(u.RawQuery, "/", "%2F")
	}
	driver, err := mysql.ParseDSN(text)
	if err != nil || text == "" || !slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, driver.Net) || strings.Contains(driver.DBName, "@tcp(") {
		return nil, errDSN
	}
	if credentials != nil {
		driver.User = credentials.Username()
		driver.Passwd, _ = credentials.Password()
	}
	for name := range driver.Params {
		if strings.Contains(strings.ToLower(name), "ssl") {
			return nil, errors.New("the DSN has an SSL parameter of another driver; remove it, and set mysql.tls or add ?tls=true")
		}
	}
	return driver, nil
}

// parseURL fills in the server and the credentials, and reports whether the scheme asks for TLS.
func (r *Redis) parseURL(text string) (secure bool, err error) {
	u, ok := parseURL(text)
	if !ok {
		return false, errRedisURL
	}
	query := u.Query()
	db := query.Get("db")
	query.Del("db")
	switch u.Scheme {
	case "redis", "rediss":
		db = cmp.Or(strings.Trim(u.Path, "/"), db)
		r.Addr, err = hostPort(u, "6379")
	case "unix":
		r.Network, r.Addr = "unix", u.Path
	}
	number, dbErr := strconv.ParseUint(cmp.Or(db, "0"), 10, 31)
	if err != nil || dbErr != nil || r.Addr == "" || len(query) > 0 {
		return false, errRedisURL
	}
	r.DB = int(number)
	if password, both := u.User.Password(); both {
		r.User, r.Password = u.User.Username(), Secret(password)
	} else {
		r.Password = Secret(u.User.Username()) // as redis-cli reads it
	}
	return u.Scheme == "rediss", nil
}
