//go:build long

package packaging

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const module = "github.com/cachesync/cachesync"

func TestMain(m *testing.M) { testserver.Main(m) }

// shell runs a script in a folder.
func shell(t *testing.T, dir string, environ []string, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-euc", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), environ...)
	return strings.TrimSpace(testserver.Output(t, cmd))
}

// keepsRedisTrue runs an installed daemon, with the packaged configuration if there is one.
func keepsRedisTrue(t *testing.T, program, packagedConfig string) *harness.Env {
	t.Helper()
	e := harness.New(t, harness.Setup{
		Schema: "CREATE TABLE users (id INT PRIMARY KEY, name TEXT); INSERT INTO users VALUES (1, 'Ada'), (2, 'Bo')",
		Caches: `user: {table: users, key: "user:{id}"}`,
	})
	e.Program = program
	if packagedConfig != "" {
		e.Environ = []string{
			"CACHESYNC_CONFIG=" + packagedConfig, "CACHESYNC_LISTEN=" + e.Listen, "STATE_DIRECTORY=" + e.DataDir,
			"MYSQL_DSN=" + e.DB.DSN, "REDIS_URL=" + e.RedisServer.URL,
		}
	}
	e.Start()
	e.Wait()
	e.Fill()
	e.SQL("UPDATE users SET name = 'Cy' WHERE id = 1")
	e.WantRight()
	if kept := e.Redis.Exists(t.Context(), "user:1", "user:2"); kept.Val() != 1 {
		t.Errorf("only the changed row's key should be gone: %v", kept)
	}
	return e
}

// wantExtras checks that a release has the monitoring files, and a notice for each module in its program.
func wantExtras(t *testing.T, program, notices, monitoring string) {
	t.Helper()
	shell(t, monitoring, nil, "test -s alerts.yml; test -s dashboard.json")
	text, err := os.ReadFile(notices)
	testserver.Must(t, err)
	info, err := buildinfo.ReadFile(program)
	testserver.Must(t, err)
	for _, linked := range append(info.Deps, &debug.Module{Path: "Go", Version: info.GoVersion}) {
		if !strings.Contains(string(text), "==== "+linked.Path+" "+linked.Version+": ") {
			t.Errorf("%s lacks %s", notices, linked.Path)
		}
	}
}

func TestReleases(t *testing.T) {
	dir := testserver.TempDir(t)
	shell(t, "..", nil, "make dist VERSION=v1.2.0-rc1 PLATFORMS= DIST="+dir)
	shell(t, dir, nil, "sha256sum -c SHA256SUMS; tar -xzf *.tar.gz; dpkg-deb -x *.deb root")

	t.Run("archive", func(t *testing.T) {
		folder := filepath.Join(dir, fmt.Sprintf("cachesync_1.2.0-rc1_%s_%s", runtime.GOOS, runtime.GOARCH))
		program := filepath.Join(folder, "cachesync")
		keepsRedisTrue(t, program, program+".yaml").Stop()
		wantExtras(t, program, folder+"/THIRD_PARTY_NOTICES", folder+"/monitoring")
		if got := shell(t, folder, nil, "./cachesync --version"); got != "cachesync version 1.2.0-rc1" {
			t.Errorf("--version: %s", got)
		}
		file, err := elf.Open(program)
		testserver.Must(t, err)
		defer file.Close()
		if file.Section(".interp") != nil {
			t.Error("the binary is not static")
		}
	})

	t.Run("deb", func(t *testing.T) {
		root := filepath.Join(dir, "root")
		keepsRedisTrue(t, root+"/usr/bin/cachesync", root+"/etc/cachesync/cachesync.yaml").Stop()
		wantExtras(t, root+"/usr/bin/cachesync", root+"/usr/share/doc/cachesync/copyright", root+"/usr/share/cachesync/monitoring")
		if got := shell(t, dir, nil, "dpkg-deb -f *.deb Version; stat -c %a root/etc/cachesync/environment"); got != "1.2.0~rc1\n600" {
			t.Errorf("the version, and the mode of the secrets: %s", got)
		}
		shell(t, root, nil, `bash -c '. usr/share/bash-completion/completions/cachesync && complete -p cachesync'`)
		// verify wants the program to be where the unit says.
		complaints := shell(t, dir, nil, `sed "s|/usr/bin/|$PWD/root&|" root/usr/lib/systemd/system/cachesync.service >cachesync.service
			systemd-analyze security --offline=true --threshold=15 ./cachesync.service >/dev/null
			systemd-analyze verify ./cachesync.service`)
		if strings.Contains(complaints, "cachesync.service") {
			t.Error(complaints)
		}
	})
}

const application = `package main

import (
	"context"
	"fmt"
	"os"

	"` + module + `/cache"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	c := must(cache.Open(ctx, os.Args[1]))
	defer c.Close()
	users := must(cache.For[struct{ Name string }](c, "user"))
	fmt.Println(must(users.Get(ctx, 1)).Name)
}
`

// TestFromAGitURL installs what is committed.
func TestFromAGitURL(t *testing.T) {
	dir := testserver.TempDir(t)
	commit := shell(t, "..", nil, "git init -q --bare -b main "+dir+"/repo.git; git push -q "+dir+"/repo.git HEAD:refs/heads/main; git rev-parse HEAD")
	environ := []string{
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + dir + "/repo.git.insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPRIVATE=" + module, "GOBIN=" + dir, "CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw",
		// A module cache of its own keeps this commit out of the user's, from which it is filled.
		"GOMODCACHE=" + dir + "/modules", "GOPROXY=" + shell(t, dir, nil, `echo "file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"`),
	}
	shell(t, dir, environ, "go install "+module+"/cmd/cachesync@"+commit)
	if got := shell(t, dir, nil, "./cachesync --version"); !strings.Contains(got, "cachesync version v") {
		t.Errorf("--version: %s", got)
	}
	e := keepsRedisTrue(t, dir+"/cachesync", "")

	app := filepath.Join(dir, "app")
	testserver.Must(t, os.Mkdir(app, 0o700))
	testserver.Must(t, os.WriteFile(app+"/main.go", []byte(application), 0o600))
	shell(t, app, environ, "go mod init app; go get "+module+"/cache@"+commit+"; go build")
	if got := shell(t, app, nil, "./app "+e.ConfigFile()); got != "Cy" {
		t.Errorf("the application read %q", got)
	}
	e.Stop()
}
