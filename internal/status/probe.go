package status

import (
	"context"
	"sync"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const (
	detailTimeout = 20 * time.Second // for all that is asked of the servers that answered a first question

	// timedLag is how long the stream is watched to time its lag. The marks' own clock is too coarse for less.
	timedLag = 250 * time.Millisecond
)

// answers is what the servers said. A section must not ask one again that did not answer.
type answers struct {
	present *source.Sample // nil if MySQL did not answer
	state   *sink.State    // nil if Redis did not; read after present
	kafkaUp bool

	caughtUp map[int]time.Duration // how soon after present was sampled each partition reached it
}

// probe asks the servers at once, so that those which hang cost one timeout together.
func (c *collector) probe(ctx context.Context) {
	var mysqlErr, redisErr, kafkaErr error
	var all sync.WaitGroup
	all.Go(func() { mysqlErr = c.PingMySQL(ctx) })
	all.Go(func() { redisErr = c.PingRedis(ctx) })
	if c.Broker != nil {
		all.Go(func() { kafkaErr = c.PingKafka(ctx) })
	}
	all.Wait()
	servers := []string{"mysql", "redis", "kafka"}
	for i, err := range []error{mysqlErr, redisErr, kafkaErr} {
		if err != nil {
			c.Incomplete, c.Unreachable = true, append(c.Unreachable, servers[i])
			c.problem("check the server and its address in the file; `cachesync doctor` may say more", "%v", err)
		}
	}
	c.kafkaUp = c.Broker != nil && kafkaErr == nil
	if redisErr == nil {
		c.failed("the fences in Redis", deployment.Probe(ctx, c.readRedis))
	}
	if mysqlErr == nil {
		c.failed("MySQL's position", deployment.Probe(ctx, c.timeLag))
	}
}

func (c *collector) readRedis(ctx context.Context) error {
	state, err := c.Sink.State(ctx)
	if err != nil {
		return err
	}
	if c.Move, err = c.Sink.RequestedMove(ctx); err != nil {
		return err
	}
	nodes, err := Nodes(ctx, c.Sink)
	if err == nil {
		c.state, c.Nodes = state, nodes
	}
	return err
}

// timeLag samples MySQL's position, and watches the partitions reach it.
func (c *collector) timeLag(ctx context.Context) error {
	present, err := c.Source.Sample(ctx)
	if err != nil {
		return err
	}
	c.present, c.caughtUp = &present, map[int]time.Duration{}
	if c.state == nil {
		return nil
	}
	sampled, waited := time.Now(), time.Duration(0)
	// If Redis fails now, its first answer stands.
	_ = pace.Until(ctx, 10*time.Millisecond, func() (bool, error) {
		state, err := c.Sink.State(ctx)
		if err != nil {
			return false, err
		}
		c.state = state
		for partition, fence := range slowestFences(state) {
			if _, timed := c.caughtUp[partition]; !timed && c.isPresent(fence.Term, fence.Mark) {
				c.caughtUp[partition] = waited
			}
		}
		waited = time.Since(sampled)
		return len(c.Nodes) == 0 || waited > timedLag || state.Reached(present.Server.ID, present.Position), nil
	})
	return nil
}

func (c *collector) isPresent(term *checkpoint.Term, at checkpoint.Checkpoint) bool {
	return c.present != nil && term.Server == c.present.Server.ID && at.Position.Compare(c.present.Position) >= 0
}

// slowestFences returns, by partition, the fence of the master that has applied least.
func slowestFences(state *sink.State) map[int]*sink.Fence {
	slowest := map[int]*sink.Fence{}
	for _, fence := range state.Fences {
		if other := slowest[fence.Partition]; other == nil || other.Place.After(fence.Place) {
			slowest[fence.Partition] = fence
		}
	}
	return slowest
}
