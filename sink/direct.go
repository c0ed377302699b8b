package sink

import (
	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/internal/direct"
)

// directHook leaves dialing to go-redis, which knows of TLS and Sentinel, and takes over the connection.
type directHook struct{}

func (directHook) DialHook(next redis.DialHook) redis.DialHook { return direct.Through(next) }

func (directHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (directHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
