package main

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

type offset struct {
	partition
	Offset *int64 `json:"offset"`
}

func newOffset(p partition, value int64) offset {
	if value < 0 {
		return offset{p, nil}
	}
	return offset{p, &value}
}

func listOffsets(ctx context.Context, client *kgo.Client, times []offset, isolation int8) ([]offset, error) {
	found := []offset{}
	for _, asked := range times {
		wanted := kmsg.NewListOffsetsRequestTopicPartition()
		wanted.Partition, wanted.Timestamp = asked.Partition, *asked.Offset
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel = isolation
		request.Topics = []kmsg.ListOffsetsRequestTopic{
			{Topic: asked.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}},
		}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return nil, err
		}
		answer := response.Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return nil, err
		}
		found = append(found, newOffset(asked.partition, answer.Offset))
	}
	return found, nil
}

func fetchCommitted(ctx context.Context, client *kgo.Client, group string, asked []offset) ([]offset, error) {
	found := []offset{}
	for _, o := range asked {
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Group = group
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: o.Topic, Partitions: []int32{o.Partition}}}
		response, err := request.RequestWith(ctx, client)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if err != nil {
			return nil, err
		}
		found = append(found, committedIn(response)...)
	}
	return found, nil
}

func committedIn(response *kmsg.OffsetFetchResponse) (found []offset) {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			found = append(found, newOffset(partition{topic.Topic, p.Partition}, p.Offset))
		}
	}
	return found
}

func commit(ctx context.Context, client *kgo.Client, offsets []offset) (failure error) {
	if offsets == nil {
		return client.CommitUncommittedOffsets(ctx)
	}
	commits := byTopic(offsets, func(at int64) kgo.EpochOffset { return kgo.EpochOffset{Epoch: -1, Offset: at} })
	done := func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if failure = err; err != nil {
			return
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				failure = errors.Join(failure, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	client.CommitOffsetsSync(ctx, commits, done)
	return failure
}

func byTopic[T any](offsets []offset, convert func(int64) T) map[string]map[int32]T {
	topics := map[string]map[int32]T{}
	for _, o := range offsets {
		if topics[o.Topic] == nil {
			topics[o.Topic] = map[int32]T{}
		}
		topics[o.Topic][o.Partition] = convert(*o.Offset)
	}
	return topics
}
