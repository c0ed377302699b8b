package write

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/schema"
)

// The commands that forwarding sends. A gateway answers them from its own buffer or not at all.
const (
	OwnerWrite = "cs.owner.write" // cache id command key args…: an integer
	OwnerRead  = "cs.owner.read"  // cache key…: for each key an array of its JSON and items
	OwnerFlush = "cs.owner.flush"
)

// FlushWithin bounds a flush that a client asks for.
const FlushWithin = 30 * time.Second

// MostForwardedKeys is how many keys one forwarded read may name.
const MostForwardedKeys = 1000

const answerWithin = 10 * time.Second

// remote is the buffer behind another process's gateway.
type remote struct {
	address string
	client  *redis.Client
}

func newRemote(address string, gateway config.Gateway) *remote {
	return &remote{address, redis.NewClient(&redis.Options{
		Addr: address, Password: string(gateway.Password), TLSConfig: gateway.TLS,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, PoolSize: 256,
		DialTimeout: findWithin, ReadTimeout: answerWithin, ContextTimeoutEnabled: true,
	})}
}

func (r *remote) explain(ctx context.Context, err error) error {
	if _, answered := errors.AsType[redis.Error](err); answered {
		_, text, _ := strings.Cut(err.Error(), " ") // after the error's code
		if redis.IsAuthError(err) {
			return Unavailable(fmt.Errorf("the write buffer's owner at %s refused gateway.password", r.address))
		}
		return parseError(text)
	}
	// A caller's impatience says nothing of the owner. The socket may time out just before the context does.
	if deadline, ok := ctx.Deadline(); err == nil || ctx.Err() != nil || ok && !time.Now().Before(deadline) {
		return err
	}
	failed, ok := errors.AsType[*net.OpError](err)
	return absence{inDoubt: !ok || failed.Op != "dial", error: fmt.Errorf(
		"the write buffer's owner at %s does not answer; start it again, or see `cachesync buffer adopt` (%w)", r.address, err)}
}

func (r *remote) Write(ctx context.Context, requests []Request) []Result {
	pipe := r.client.Pipeline()
	replies := make([]*redis.Cmd, len(requests))
	for i, request := range requests {
		args := []any{OwnerWrite, request.Cache.Name, request.ID, string(request.Command), request.Key}
		replies[i] = pipe.Do(ctx, appendTexts(args, request.Args)...)
	}
	_, failure := pipe.Exec(ctx)
	results := make([]Result, len(requests))
	for i, reply := range replies {
		n, err := reply.Int64()
		if reply.Val() == nil && reply.Err() == nil { // it was never sent
			err = failure
		}
		results[i] = Result{n, r.explain(ctx, err)}
	}
	return results
}

func appendTexts(args []any, texts []string) []any {
	for _, text := range texts {
		args = append(args, text)
	}
	return args
}

func (r *remote) Read(ctx context.Context, cache *config.Cache, keys []string, _ reader.ReadFunc) (values []schema.Value, err error) {
	for some := range slices.Chunk(keys, MostForwardedKeys) {
		replies, err := r.client.Do(ctx, appendTexts([]any{OwnerRead, cache.Name}, some)...).Slice()
		if err != nil {
			return nil, r.explain(ctx, err)
		} else if len(replies) != len(some) {
			return nil, fmt.Errorf("%s does not answer as a cachesync gateway does", r.address)
		}
		for _, reply := range replies {
			var value schema.Value
			parts, _ := reply.([]any)
			for n, part := range parts {
				if text, _ := part.(string); n > 0 {
					value.Items = append(value.Items, []byte(text))
				} else if text != "" {
					value.JSON = []byte(text)
				}
			}
			values = append(values, value)
		}
	}
	return values, nil
}

func (r *remote) Flush(ctx context.Context) error {
	return r.explain(ctx, r.client.WithTimeout(FlushWithin+answerWithin).Do(ctx, OwnerFlush).Err())
}
