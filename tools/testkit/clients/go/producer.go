package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type producer struct{ client *kgo.Client }

func newProducer(options []kgo.Opt) (role, error) {
	client, err := kgo.NewClient(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	return &producer{client}, err
}

func (p *producer) call(ctx context.Context, op string, args json.RawMessage) (any, error) {
	switch op {
	case "send":
		return p.send(ctx, args)
	case "begin":
		return nil, p.client.BeginTransaction()
	case "commit":
		return nil, p.client.EndTransaction(ctx, kgo.TryCommit)
	case "abort":
		return nil, p.client.EndTransaction(ctx, kgo.TryAbort)
	case "close":
		p.client.Close()
		return nil, nil
	}
	return nil, fmt.Errorf("a producer cannot %s", op)
}

func (p *producer) send(ctx context.Context, raw json.RawMessage) (any, error) {
	var args struct {
		Topic   string
		Records []record
	}
	if err := json.Unmarshal(raw, &args); err != nil {
		return nil, err
	}
	outcomes := make([]map[string]any, len(args.Records))
	var pending sync.WaitGroup
	for i, r := range args.Records {
		converted := &kgo.Record{Topic: args.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value}
		if r.TimestampMs != nil {
			converted.Timestamp = time.UnixMilli(*r.TimestampMs)
		}
		for _, h := range r.Headers {
			converted.Headers = append(converted.Headers, kgo.RecordHeader(h))
		}
		pending.Add(1)
		p.client.Produce(ctx, converted, func(sent *kgo.Record, err error) {
			defer pending.Done()
			if err != nil {
				outcomes[i] = map[string]any{"Err": err.Error()}
			} else {
				outcomes[i] = map[string]any{"Ok": sent.Offset}
			}
		})
	}
	if err := p.client.Flush(ctx); err != nil {
		return nil, err
	}
	pending.Wait()
	return outcomes, nil
}
