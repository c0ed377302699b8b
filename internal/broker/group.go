package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
)

const (
	// sessionTimeout is how long a dead or frozen member keeps its partitions: the least that brokers allow by default.
	sessionTimeout = 6 * time.Second
	heartbeat      = time.Second
	leaveTimeout   = 2 * time.Second
)

// ErrReplaced says that a group has gone on without a member, which may join again.
var ErrReplaced error = kafka.UnknownMemberId

// Share is what a group has given one member, until its next rebalance.
type Share struct {
	// Committed has the group's offset for each of the member's partitions, or a negative number if it has none.
	Committed map[int]int64

	topic      string
	generation *kafka.Generation
}

// Commit stores the group's offsets, for tools and for a Redis that has lost its fences.
func (s *Share) Commit(offsets map[int]int64) error {
	return explain("commit offsets", s.generation.CommitOffsets(map[string]map[int]int64{s.topic: offsets}))
}

// Member is one process's place in a group, however often it joins. It serves one goroutine.
type Member struct {
	*Client
	group, topic string
	name         string // its node's, and then its own
	former       string // how the names of the members that it replaces begin
}

// Member returns a member of a group that reads a topic. node is the same after a restart.
func (c *Client) Member(group, topic, node string) *Member {
	return &Member{c, group, topic, node + "." + rand.Text()[:8], node + "."}
}

// Join takes part in the group until the context ends or an error occurs. It calls
// work with each share that it is given, under a context that ends with the share.
// The topic must exist, or the member could be left without partitions for good.
func (m *Member) Join(ctx context.Context, work func(context.Context, *Share) error) error {
	if err := m.dismissFormer(ctx); err != nil {
		return err
	}
	// Closing a group waits for any request under way, so its connections are cut soon after the context ends.
	connections, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	dial := func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: requestTimeout}).DialContext(connections, network, addr)
		if err != nil {
			return nil, err
		}
		return &cuttable{conn, context.AfterFunc(connections, func() { _ = conn.Close() })}, nil
	}
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID: m.group, Brokers: m.cfg.Brokers, Topics: []string{m.topic},
		Dialer:                &kafka.Dialer{ClientID: m.name, Timeout: requestTimeout, DialFunc: dial, TLS: m.cfg.TLS, SASLMechanism: m.transport.SASL},
		HeartbeatInterval:     heartbeat,
		SessionTimeout:        sessionTimeout,
		RebalanceTimeout:      sessionTimeout,
		WatchPartitionChanges: true,
	})
	if err != nil {
		return explain("join the group "+m.group, err)
	}
	defer func() {
		defer time.AfterFunc(leaveTimeout, cut).Stop()
		_ = group.Close()
	}()
	for {
		generation, err := group.Next(ctx)
		if errors.Is(err, kafka.RebalanceInProgress) {
			continue
		} else if err != nil {
			return explain("join the group "+m.group, err)
		}
		share := &Share{Committed: map[int]int64{}, topic: m.topic, generation: generation}
		for _, assigned := range generation.Assignments[m.topic] {
			share.Committed[assigned.ID] = assigned.Offset
		}
		done := make(chan error, 1)
		generation.Start(func(rebalanced context.Context) {
			shareCtx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(rebalanced, cancel)()
			done <- work(shareCtx, share)
		})
		if err := <-done; err != nil {
			return err
		}
	}
}

type cuttable struct {
	net.Conn
	stop func() bool
}

func (c *cuttable) Close() error {
	c.stop()
	return c.Conn.Close()
}

// dismissFormer removes what a crash, or a join whose connection broke, has left in the group. Such a
// member is given partitions that nobody reads, and holds up each rebalance until its session ends.
func (m *Member) dismissFormer(ctx context.Context) error {
	described, err := m.kafka.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{m.group}})
	if err != nil {
		return explain("describe the group "+m.group, err)
	}
	for _, group := range described.Groups {
		for _, other := range group.Members {
			if !strings.HasPrefix(other.ClientID, m.former) {
				continue
			}
			leave := &kafka.LeaveGroupRequest{GroupID: m.group, Members: []kafka.LeaveGroupRequestMember{{ID: other.MemberID}}}
			if _, err := m.kafka.LeaveGroup(ctx, leave); err != nil {
				return explain("leave the group "+m.group, err)
			}
		}
	}
	m.former = m.name // or two live processes that share a node's name would dismiss each other for ever
	return nil
}
