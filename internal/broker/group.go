package broker

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/segmentio/kafka-go"
)

const (
	// sessionTimeout is how long a dead or frozen member keeps its partitions: the least that brokers allow by default.
	sessionTimeout = 6 * time.Second
	heartbeat      = 500 * time.Millisecond
	leaveTimeout   = 2 * time.Second
)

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

// Join takes part in a group until the context ends or an error occurs. It calls
// work with each share that it is given, under a context that ends with the share.
// The topic must exist, or the member could be left without partitions for good.
func (c *Client) Join(ctx context.Context, groupID, topic, member string, work func(context.Context, *Share) error) error {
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
		ID: groupID, Brokers: c.cfg.Brokers, Topics: []string{topic},
		Dialer:                &kafka.Dialer{ClientID: member, Timeout: requestTimeout, DialFunc: dial, TLS: c.cfg.TLS, SASLMechanism: c.transport.SASL},
		HeartbeatInterval:     heartbeat,
		SessionTimeout:        sessionTimeout,
		RebalanceTimeout:      sessionTimeout,
		WatchPartitionChanges: true,
	})
	if err != nil {
		return explain("join the group "+groupID, err)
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
			return explain("join the group "+groupID, err)
		}
		share := &Share{Committed: map[int]int64{}, topic: topic, generation: generation}
		for _, assigned := range generation.Assignments[topic] {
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

// Dismiss removes a member from a group. A daemon that starts after a crash dismisses
// its former self, so that the group does not wait for that one's session to end.
func (c *Client) Dismiss(ctx context.Context, groupID, member string) error {
	described, err := c.kafka.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{groupID}})
	if err != nil {
		return explain("describe the group "+groupID, err)
	}
	for _, group := range described.Groups {
		for _, m := range group.Members {
			if m.ClientID == member && err == nil {
				_, err = c.kafka.LeaveGroup(ctx, &kafka.LeaveGroupRequest{GroupID: groupID, Members: []kafka.LeaveGroupRequestMember{{ID: m.MemberID}}})
			}
		}
	}
	return explain("leave the group "+groupID, err)
}
