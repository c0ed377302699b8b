package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cachesync/cachesync/buffer"
)

const (
	socketName  = "admin.sock"
	longestPath = 100 // a socket's address holds 104 bytes on some systems
)

// ErrNoDaemon says that nothing listens on the socket.
var ErrNoDaemon = errors.New("no daemon is using this data_dir")

// reach calls use with a path to the socket that fits an address: if need be, through a link.
func reach(dataDir string, use func(path string) error) error {
	if path := filepath.Join(dataDir, socketName); len(path) <= longestPath {
		return use(path)
	}
	target, err := filepath.Abs(dataDir)
	if err != nil {
		return err
	}
	private, err := os.MkdirTemp("", "cachesync")
	if err != nil {
		return err
	}
	defer os.RemoveAll(private)
	if err := os.Symlink(target, filepath.Join(private, "d")); err != nil {
		return err
	}
	return use(filepath.Join(private, "d", socketName))
}

// Serve answers on the socket until the context ends. Only the process that has the
// store open may call it, so a socket that is there already is a dead daemon's.
func Serve(ctx context.Context, dataDir string, b *buffer.Buffer, listening func()) error {
	path := filepath.Join(dataDir, socketName)
	_ = os.Remove(path) // if that matters, listening fails
	var listener net.Listener
	if err := reach(dataDir, func(path string) (err error) { listener, err = net.Listen("unix", path); return err }); err != nil {
		return err
	}
	defer os.Remove(path)
	if err := os.Chmod(path, 0o600); err != nil {
		return errors.Join(err, listener.Close())
	}
	listening()
	ctx, cancel := context.WithCancel(ctx)
	server := &http.Server{ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := Do(r.Context(), b, request)
		answer := answer{Reply: reply}
		if err != nil {
			answer.Error = err.Error()
		}
		_ = json.NewEncoder(w).Encode(answer) // the client has gone
	})
	var closing sync.WaitGroup
	defer closing.Wait()
	defer cancel()
	closing.Go(func() {
		<-ctx.Done()
		_ = server.Shutdown(context.WithoutCancel(ctx)) // it waits for the requests, which ctx has ended
	})
	return server.Serve(listener)
}

type answer struct {
	Reply
	Error string `json:"error,omitempty"`
}

// Ask has the daemon that uses a data_dir do a request.
func Ask(ctx context.Context, dataDir string, request Request) (Reply, error) {
	var conn net.Conn
	err := reach(dataDir, func(path string) (err error) { conn, err = net.Dial("unix", path); return err })
	if errors.Is(err, os.ErrPermission) {
		return Reply{}, fmt.Errorf("%w: run this as the daemon's user", err)
	} else if err != nil {
		return Reply{}, ErrNoDaemon
	}
	defer conn.Close()
	body, _ := json.Marshal(request) // it holds nothing that can fail
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://daemon/", bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	response, err := (&http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}).RoundTrip(post)
	if err != nil {
		return Reply{}, fmt.Errorf("ask the daemon: %w", err)
	}
	defer response.Body.Close()
	var got answer
	if err := json.NewDecoder(response.Body).Decode(&got); err != nil {
		return Reply{}, fmt.Errorf("read the daemon's answer: %w", err)
	} else if got.Error != "" {
		return got.Reply, errors.New(got.Error)
	}
	return got.Reply, nil
}
