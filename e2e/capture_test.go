package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// TestCapture plays each file of testdata/capture, with a daemon that has only the documented grants.
//
// A file is steps. Each is a line "@name arguments" and the text up to the next such line; lines
// that begin with # are comments. "@mysql name", "@mysql9 name" and "@mariadb name" run a step on that server alone.
// $db is the database's name. The first step is
//
//	@caches [kafka] [private] [--flag ...]   YAML; kafka: on both routes; private or a flag: on its own server
//
// and the others are in capturePlay.step.
func TestCapture(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/capture/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			steps := readCaptureSteps(t, file)
			options := steps[0].words[1:]
			setup := harness.Setup{Caches: steps[0].text, PrivateMySQL: slices.Contains(options, "private")}
			setup.MySQLFlags = slices.DeleteFunc(slices.Clone(options), func(option string) bool { return !strings.HasPrefix(option, "--") })
			play := func(t *testing.T, e *harness.Env) { playCapture(t, e, steps[1:]) }
			if slices.Contains(options, "kafka") {
				harness.BothRoutes(t, setup, play)
				return
			}
			t.Parallel()
			play(t, harness.New(t, setup))
		})
	}
}

type captureStep struct {
	place string
	words []string
	text  string
}

func readCaptureSteps(t *testing.T, file string) (steps []captureStep) {
	t.Helper()
	content, err := os.ReadFile(file)
	testserver.Must(t, err)
	for i, line := range slices.Collect(strings.Lines(string(content))) {
		if head, isStep := strings.CutPrefix(line, "@"); isStep {
			steps = append(steps, captureStep{place: fmt.Sprintf("%s:%d", file, i+1), words: strings.Fields(head)})
		} else if !strings.HasPrefix(line, "#") && strings.TrimSpace(line) != "" {
			steps[len(steps)-1].text += line
		}
	}
	return steps
}

type capturePlay struct {
	*harness.Env
	t       *testing.T
	session *testserver.Database
	planted []string
}

func playCapture(t *testing.T, e *harness.Env, steps []captureStep) {
	t.Helper()
	user := e.Name
	e.SQL(fmt.Sprintf(`CREATE USER %[1]s;
		GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s;
		GRANT SELECT ON %[2]s.* TO %[1]s`, user, e.DB.Name))
	if e.DB.Server.MariaDB || e.DB.Text(t, "SELECT @@gtid_mode") != "ON" {
		e.SQL("GRANT CREATE, SELECT, INSERT, UPDATE ON cachesync.* TO " + user)
	}
	e.Configure(fmt.Sprintf("mysql: {dsn: %q}", user+strings.TrimPrefix(e.DB.DSN, "root")))

	p := &capturePlay{Env: e, t: t, session: e.DB.Session(t)}
	server := map[bool]string{false: "mysql", true: "mariadb"}[e.DB.Server.MariaDB] + e.DB.Server.Version
	var place string
	defer func() {
		if t.Failed() {
			t.Log("at", place)
		}
	}()
	for _, s := range steps {
		place = s.place
		if only := s.words[0]; strings.HasPrefix(only, "mysql") || only == "mariadb" {
			if s.words = s.words[1:]; !strings.HasPrefix(server, only) {
				continue
			}
		}
		p.step(s.words[0], s.words[1:], strings.NewReplacer("$db", e.DB.Name, "$user", user).Replace(s.text))
	}
}

// plantedValue is right for no row, so any sweep of its cache removes it.
const plantedValue = `{"planted":true}`

func (p *capturePlay) step(name string, args []string, text string) {
	t, ctx := p.t, p.t.Context()
	switch name {
	case "sql": // runs the text, on the same connection each time
		p.session.Run(t, text)
	case "change": // caches every row, runs the text, and wants every key right or absent
		p.Wait()
		p.Fill(args...)
		p.session.Run(t, text)
		p.WantRight(args...)
	case "reconnect":
		testserver.Must(t, p.session.Close())
		p.session = p.DB.Session(t)
	case "start": // with these additions to its environment
		p.Environ = append(p.Environ, args...)
		p.Start()
		p.Wait()
	case "stop":
		p.Stop()
	case "kill":
		p.Kill()
	case "fill":
		p.Wait()
		p.Fill(args...)
	case "right":
		p.WantRight(args...)
	case "present": // runs any text, and wants every row cached, and right
		if text != "" {
			p.session.Run(t, text)
		}
		if c := p.WantPresent(args...); c.Right == 0 {
			t.Fatal("there are no rows to compare")
		}
	case "keys": // wants exactly these keys under the pattern
		p.Wait()
		if got := p.Keys(args[0]); !slices.Equal(got, args[1:]) {
			t.Fatalf("the keys are %q, want %q", got, args[1:])
		}
	case "plant": // stores wrong values
		p.Wait()
		for _, key := range args {
			testserver.Must(t, p.Redis.Set(ctx, key, plantedValue, 0).Err())
		}
		p.planted = args
	case "spared": // wants the planted values still there, which shows that there was no sweep, and removes them
		p.Wait()
		for _, key := range p.planted {
			if p.Value(key) != plantedValue {
				t.Fatalf("%s was touched", key)
			}
		}
		testserver.Must(t, p.Redis.Del(ctx, p.planted...).Err())
	case "says", "omits": // runs a command until its output has, or lacks, every line of the text
		p.Eventually(name+" "+text, func() error {
			output := p.Try(args...).Output()
			for line := range strings.Lines(text) {
				if strings.Contains(output, strings.TrimSpace(line)) != (name == "says") {
					return fmt.Errorf("%s printed:\n%s", args[0], output)
				}
			}
			return nil
		})
	default:
		t.Fatalf("there is no step %q", name)
	}
}
