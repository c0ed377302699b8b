package testserver

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// distribution is an installed MySQL or MariaDB.
type distribution struct {
	path, base string
	version    string
	mariaDB    bool
}

var findDistribution = Shared(func(t T) distribution {
	// Its plugins and messages lie beside the real file.
	path, err := filepath.EvalSymlinks(program(t, "CACHESYNC_TEST_MYSQLD", "mysqld"))
	Must(t, err)
	banner := output(t, path, "--no-defaults", "--version")
	return distribution{
		path:    path,
		base:    filepath.Dir(filepath.Dir(path)),
		version: strings.TrimPrefix(regexp.MustCompile(`Ver [\d.]+`).FindString(banner), "Ver "),
		mariaDB: strings.Contains(banner, "MariaDB"),
	}
})

func output(t T, name string, args ...string) string {
	t.Helper()
	return Output(t, exec.Command(name, args...))
}

// Output runs a command that must succeed, and returns all that it printed.
func Output(t T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return string(text)
}

// flags are those that initialising and serving have in common.
func (d distribution) flags(data string) []string {
	flags := []string{
		"--no-defaults", "--basedir=" + d.base, "--datadir=" + data, "--performance-schema=OFF",
		"--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF",
		"--innodb-log-buffer-size=4M",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	if d.mariaDB {
		return append(flags, "--innodb-log-file-size=16M")
	}
	return append(flags, "--innodb-redo-log-capacity=32M", "--innodb-log-writer-threads=OFF")
}

func (d distribution) serving() []string {
	if d.mariaDB {
		return []string{"--log-slave-updates"}
	}
	return []string{"--loose-mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON"}
}

// template returns an initialised data directory. It is kept in the user's cache, because copying one is
// much faster than making one.
func (d distribution) template(t T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	Must(t, err)
	identity := sha256.Sum256([]byte(d.path + strings.Join(d.flags(""), " ")))
	dir := filepath.Join(cache, "cachesync-test", fmt.Sprintf("mysql-%s-%x", d.version, identity[:4]))
	Must(t, os.MkdirAll(filepath.Dir(dir), 0o700))

	held, err := lock(filepath.Dir(dir), syscall.LOCK_EX)
	Must(t, err)
	defer held.Close()
	if _, err := os.Stat(dir); err != nil {
		partial := dir + ".partial"
		Must(t, os.RemoveAll(partial))
		d.initialise(t, partial)
		Must(t, os.Rename(partial, dir))
	}
	return dir
}

func (d distribution) initialise(t T, data string) {
	t.Helper()
	if d.mariaDB {
		output(t, filepath.Join(d.base, "bin", "mariadb-install-db"), slices.Concat(d.flags(data),
			[]string{"--auth-root-authentication-method=normal", "--skip-test-db", "--force"})...)
		return
	}
	output(t, d.path, append(d.flags(data), "--initialize-insecure")...)
	Must(t, os.Remove(filepath.Join(data, "auto.cnf"))) // Each copy makes its own server_uuid.
}
