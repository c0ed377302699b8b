package testserver

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestKafkaSurvivesAKillAndTrims(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	broker := StartPrivateKafka(t)
	session := func(use func(*kgo.Client)) {
		client, err := kgo.NewClient(kgo.SeedBrokers(broker.Brokers...), kgo.DefaultProduceTopic("t"))
		Must(t, err)
		defer client.Close()
		use(client)
	}
	produce := func(value string) {
		session(func(c *kgo.Client) { Must(t, c.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr()) })
	}
	oldestIs := func(want string) {
		session(func(c *kgo.Client) {
			c.AddConsumeTopics("t")
			fetches := c.PollRecords(ctx, 1)
			Must(t, fetches.Err())
			if got := string(fetches.Records()[0].Value); got != want {
				t.Errorf("the oldest record is %q, want %q", got, want)
			}
		})
	}
	session(func(c *kgo.Client) {
		create := kmsg.NewCreateTopicsRequest()
		create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}}
		_, err := create.RequestWith(ctx, c)
		Must(t, err)
	})

	produce("first")
	broker.Kill(t)
	broker.Start(t)
	oldestIs("first")
	broker.Trim(t, "t")
	produce("second")
	oldestIs("second")
}
