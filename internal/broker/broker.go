// Package broker is cachesync's use of kafka-go: topics, produce, fetch and groups.
//
// It uses the client's single requests. kafka-go's Writer lets later batches land
// after one has failed, and its Reader skips trimmed data silently.
package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/direct"
	"github.com/cachesync/cachesync/internal/pace"
)

const (
	requestTimeout = 5 * time.Second
	replyTimeout   = 2 * requestTimeout
	maxReplication = 3
)

// Client talks to one deployment's topics. It is safe for concurrent use.
type Client struct {
	// The names of the topics, and of the groups that read them.
	Changes, Checkpoints, Warm          string
	ApplyGroup, CaptureGroup, WarmGroup string

	cfg       *config.Kafka
	kafka     *kafka.Client
	transport *kafka.Transport
	formatter *kmsg.RequestFormatter
}

// Open returns a client that connects when it is first used.
func Open(name string, cfg *config.Kafka) (*Client, error) {
	mechanism, err := saslMechanism(cfg.SASL)
	if err != nil {
		return nil, err
	}
	c := &Client{Changes: name + ".changes", Checkpoints: name + ".checkpoints", ApplyGroup: name + ".apply", CaptureGroup: name + ".capture", cfg: cfg}
	c.Warm, c.WarmGroup = name+".warm", name+".warm"
	c.transport = &kafka.Transport{
		ClientID:    name,
		Dial:        direct.Through(new(net.Dialer).DialContext),
		DialTimeout: requestTimeout,
		MetadataTTL: time.Second, // how long a moved leader goes unnoticed
		TLS:         cfg.TLS,
		SASL:        mechanism,
	}
	c.kafka = &kafka.Client{Addr: kafka.TCP(cfg.Brokers...), Transport: c.transport, Timeout: replyTimeout}
	c.formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(name))
	return c, nil
}

func saslMechanism(cfg *config.SASL) (sasl.Mechanism, error) {
	if cfg == nil {
		return nil, nil
	}
	algorithm, isSCRAM := map[string]scram.Algorithm{"scram-sha-256": scram.SHA256, "scram-sha-512": scram.SHA512}[cfg.Mechanism]
	if !isSCRAM {
		return plain.Mechanism{Username: cfg.User, Password: string(cfg.Password)}, nil
	}
	mechanism, err := scram.Mechanism(algorithm, cfg.User, string(cfg.Password))
	if err != nil { // its message would quote the password
		return nil, errors.New("kafka.sasl: the user or password has a character that SCRAM does not allow")
	}
	return mechanism, nil
}

// Close closes the connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// explain names Kafka as the origin of an error, and the fix where one is known.
func explain(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kafka.SASLAuthenticationFailed):
		return fmt.Errorf("kafka: the broker refused the user or password in kafka.sasl: %w", err)
	}
	return fmt.Errorf("kafka: %s: %w", doing, err)
}

// Partitions returns how many partitions a topic has, or 0 if it does not exist.
func (c *Client) Partitions(ctx context.Context, topic string) (int, error) {
	metadata, err := c.kafka.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{topic}})
	if err == nil && len(metadata.Topics) == 1 {
		if err = metadata.Topics[0].Error; err == nil {
			return len(metadata.Topics[0].Partitions), nil
		}
	}
	if errors.Is(err, kafka.UnknownTopicOrPartition) {
		return 0, nil
	}
	if c.cfg.SASL != nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		err = fmt.Errorf("the broker hung up, as some do when they have refused the user or password in kafka.sasl: %w", err)
	}
	return 0, explain("describe "+topic, err)
}

// EnsureTopics makes the topics that are missing, and returns how many partitions the changes have.
func (c *Client) EnsureTopics(ctx context.Context) (partitions int, err error) {
	setting := func(name, value string) kafka.ConfigEntry {
		return kafka.ConfigEntry{ConfigName: name, ConfigValue: value}
	}
	milliseconds := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	for _, topic := range []kafka.TopicConfig{
		{Topic: c.Checkpoints, NumPartitions: 1, ConfigEntries: []kafka.ConfigEntry{
			setting("cleanup.policy", "compact"), setting("segment.ms", milliseconds(time.Hour)),
		}},
		{Topic: c.Warm, NumPartitions: c.cfg.Partitions, ConfigEntries: []kafka.ConfigEntry{
			setting("cleanup.policy", "delete"), setting("retention.ms", milliseconds(time.Hour)), setting("segment.ms", milliseconds(time.Hour)),
		}},
		{Topic: c.Changes, NumPartitions: c.cfg.Partitions, ConfigEntries: []kafka.ConfigEntry{
			setting("cleanup.policy", "delete"), setting("retention.ms", milliseconds(c.cfg.Retention)),
		}},
	} {
		if partitions, err = c.Partitions(ctx, topic.Topic); err == nil && partitions == 0 {
			partitions, err = c.create(ctx, topic)
		}
		if err != nil {
			return 0, err
		}
	}
	return partitions, nil
}

func (c *Client) create(ctx context.Context, topic kafka.TopicConfig) (partitions int, err error) {
	if topic.ReplicationFactor = c.cfg.Replication; topic.ReplicationFactor == 0 {
		metadata, err := c.kafka.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{}})
		if err != nil {
			return 0, explain("list the brokers", err)
		}
		topic.ReplicationFactor = min(len(metadata.Brokers), maxReplication)
	}
	created, err := c.kafka.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
	if err == nil {
		err = created.Errors[topic.Topic]
	}
	if err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
		return 0, explain("create the topic "+topic.Topic, err)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	err = pace.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		partitions, err = c.Partitions(ctx, topic.Topic)
		return partitions > 0, err
	})
	return partitions, explain("wait for the topic "+topic.Topic, err)
}
