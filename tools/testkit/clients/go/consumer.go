package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type consumer struct {
	options []kgo.Opt
	// franz-go fixes what a client reads when it is made, so assign and subscribe make a new one.
	client    *kgo.Client
	group     string
	isolation int8

	// franz-go does not tell its positions. They are worked out from records and markers.
	lock      sync.Mutex
	positions map[partition]int64
}

func newConsumer(options []kgo.Opt, properties map[string]string) (role, error) {
	c := &consumer{options: append(options, kgo.KeepControlRecords()), group: properties["group.id"]}
	if properties["isolation.level"] == "read_committed" {
		c.isolation = 1
	}
	return c, c.reopen(nil)
}

func (c *consumer) call(ctx context.Context, op string, args json.RawMessage) (any, error) {
	switch op {
	case "poll":
		return c.poll(ctx), nil
	case "subscribe":
		return nil, c.subscribe(args)
	case "close":
		c.client.Close()
		return nil, nil
	}
	var offsets []offset
	if err := json.Unmarshal(args, &offsets); err != nil {
		return nil, err
	}
	switch op {
	case "assign":
		return nil, c.reopen(offsets, kgo.ConsumePartitions(byTopic(offsets, kgo.NewOffset().At)))
	case "listOffsets":
		return listOffsets(ctx, c.client, offsets, c.isolation)
	case "commit":
		return nil, commit(ctx, c.client, offsets)
	case "committed":
		return fetchCommitted(ctx, c.client, c.group, offsets)
	}
	return nil, fmt.Errorf("a consumer cannot %s", op)
}

func (c *consumer) reopen(positions []offset, more ...kgo.Opt) error {
	if c.client != nil {
		c.client.Close()
	}
	c.positions = map[partition]int64{}
	c.moveTo(positions)
	client, err := kgo.NewClient(slices.Concat(c.options, more)...)
	if err == nil {
		c.client = client
	}
	return err
}

func (c *consumer) moveTo(positions []offset) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, o := range positions {
		c.positions[o.partition] = -1
		if o.Offset != nil {
			c.positions[o.partition] = *o.Offset
		}
	}
}

func (c *consumer) subscribe(args json.RawMessage) error {
	var topics []string
	if err := json.Unmarshal(args, &topics); err != nil {
		return err
	}
	assigned := func(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
		c.moveTo(committedIn(response))
		return nil
	}
	removed := func(ctx context.Context, client *kgo.Client, topics map[string][]int32) {
		if client.OptValue(kgo.DisableAutoCommit) == false {
			// This callback replaces the one in which franz-go would commit, and a failure is logged.
			_ = client.CommitUncommittedOffsets(ctx)
		}
		c.lock.Lock()
		defer c.lock.Unlock()
		for topic, indexes := range topics {
			for _, index := range indexes {
				delete(c.positions, partition{topic, index})
			}
		}
	}
	return c.reopen(nil, kgo.ConsumeTopics(topics...), kgo.OnOffsetsFetched(assigned),
		kgo.OnPartitionsRevoked(removed), kgo.OnPartitionsLost(removed))
}

func (c *consumer) poll(ctx context.Context) any {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	fetches := c.client.PollFetches(ctx)
	records, failures, positions := []record{}, []string{}, []offset{}
	fetches.EachError(func(topic string, index int32, err error) {
		if !errors.Is(err, context.DeadlineExceeded) {
			failures = append(failures, fmt.Sprintf("%s-%d: %v", topic, index, err))
		}
	})
	c.lock.Lock()
	defer c.lock.Unlock()
	fetches.EachRecord(func(r *kgo.Record) {
		p := partition{r.Topic, r.Partition}
		if _, assigned := c.positions[p]; assigned {
			c.positions[p] = r.Offset + 1
		}
		if !r.Attrs.IsControl() {
			records = append(records, toJSON(r))
		}
	})
	for p, position := range c.positions {
		positions = append(positions, newOffset(p, position))
	}
	return map[string]any{"records": records, "errors": failures, "positions": positions}
}

func toJSON(r *kgo.Record) record {
	converted := record{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, TimestampMs: new(r.Timestamp.UnixMilli()),
		Key: r.Key, Value: r.Value, Headers: []header{},
	}
	if r.LeaderEpoch >= 0 {
		converted.LeaderEpoch = &r.LeaderEpoch
	}
	for _, h := range r.Headers {
		converted.Headers = append(converted.Headers, header(h))
	}
	return converted
}
