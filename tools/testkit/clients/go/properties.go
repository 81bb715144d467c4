package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Options for Java's properties that take one of a few values. Nil is for franz-go's default.
var choices = map[string]kgo.Opt{
	"acks=0":                           kgo.RequiredAcks(kgo.NoAck()),
	"acks=1":                           kgo.RequiredAcks(kgo.LeaderAck()),
	"acks=all":                         nil,
	"auto.offset.reset=earliest":       kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
	"auto.offset.reset=latest":         kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
	"auto.offset.reset=none":           kgo.ConsumeResetOffset(kgo.NoResetOffset()),
	"compression.type=gzip":            kgo.ProducerBatchCompression(kgo.GzipCompression()),
	"compression.type=lz4":             kgo.ProducerBatchCompression(kgo.Lz4Compression()),
	"compression.type=none":            kgo.ProducerBatchCompression(kgo.NoCompression()),
	"compression.type=snappy":          kgo.ProducerBatchCompression(kgo.SnappyCompression()),
	"compression.type=zstd":            kgo.ProducerBatchCompression(kgo.ZstdCompression()),
	"enable.auto.commit=false":         kgo.DisableAutoCommit(),
	"enable.auto.commit=true":          nil,
	"enable.idempotence=false":         kgo.DisableIdempotentWrite(),
	"enable.idempotence=true":          nil,
	"group.protocol=classic":           nil,
	"group.protocol=consumer":          kgo.ServerSideBalancer(),
	"isolation.level=read_committed":   kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	"isolation.level=read_uncommitted": nil,
}

var texts = map[string]func(string) kgo.Opt{
	"bootstrap.servers": func(v string) kgo.Opt { return kgo.SeedBrokers(strings.Split(v, ",")...) },
	"client.id":         kgo.ClientID,
	"client.rack":       func(v string) kgo.Opt { return kgo.Rack(v) },
	"group.id":          func(v string) kgo.Opt { return kgo.ConsumerGroup(v) },
	"group.instance.id": func(v string) kgo.Opt { return kgo.InstanceID(v) },
	"transactional.id":  func(v string) kgo.Opt { return kgo.TransactionalID(v) },
}

var numbers = map[string]func(int32) kgo.Opt{
	"auto.commit.interval.ms":   func(n int32) kgo.Opt { return kgo.AutoCommitInterval(millis(n)) },
	"batch.size":                func(n int32) kgo.Opt { return kgo.ProducerBatchMaxBytes(n) },
	"delivery.timeout.ms":       func(n int32) kgo.Opt { return kgo.RecordDeliveryTimeout(millis(n)) },
	"fetch.max.bytes":           func(n int32) kgo.Opt { return kgo.FetchMaxBytes(n) },
	"fetch.max.wait.ms":         func(n int32) kgo.Opt { return kgo.FetchMaxWait(millis(n)) },
	"heartbeat.interval.ms":     func(n int32) kgo.Opt { return kgo.HeartbeatInterval(millis(n)) },
	"linger.ms":                 func(n int32) kgo.Opt { return kgo.ProducerLinger(millis(n)) },
	"max.partition.fetch.bytes": func(n int32) kgo.Opt { return kgo.FetchMaxPartitionBytes(n) },
	"metadata.max.age.ms":       func(n int32) kgo.Opt { return kgo.MetadataMaxAge(millis(n)) },
	"request.timeout.ms":        func(n int32) kgo.Opt { return kgo.ProduceRequestTimeout(millis(n)) },
	"retries":                   func(n int32) kgo.Opt { return kgo.RecordRetries(int(n)) },
	"session.timeout.ms":        func(n int32) kgo.Opt { return kgo.SessionTimeout(millis(n)) },
	"transaction.timeout.ms":    func(n int32) kgo.Opt { return kgo.TransactionTimeout(millis(n)) },
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

func translate(properties map[string]string) ([]kgo.Opt, error) {
	options, err := securityOptions(properties)
	if err != nil {
		return nil, err
	}
	options = append(options,
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
		kgo.MetadataMinAge(100*time.Millisecond),
	)
	for key, value := range properties {
		if slices.Contains(securityKeys, key) {
			continue
		}
		number, notNumber := strconv.ParseInt(value, 10, 32)
		if option, known := choices[key+"="+value]; known {
			if option != nil {
				options = append(options, option)
			}
		} else if convert, known := texts[key]; known {
			options = append(options, convert(value))
		} else if convert, known := numbers[key]; known && notNumber == nil {
			options = append(options, convert(int32(number)))
		} else {
			return nil, fmt.Errorf("%s=%s has no franz-go option; add one to properties.go", key, value)
		}
	}
	return options, nil
}
