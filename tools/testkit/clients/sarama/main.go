// Uses sarama with its defaults.
//
// With BOOTSTRAP TOPIC ISOLATION_LEVEL LAST_OFFSET, it reads partition 0 and prints each record's offset and value.
// With BOOTSTRAP TOPIC CODEC, it writes one record, as to the Kafka release in $SARAMA_KAFKA_VERSION if that is set.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/IBM/sarama"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func write(bootstrap, topic, codec string) {
	config := sarama.NewConfig()
	if release := os.Getenv("SARAMA_KAFKA_VERSION"); release != "" {
		config.Version = must(sarama.ParseKafkaVersion(release))
	}
	config.Producer.Return.Successes = true
	must(0, config.Producer.Compression.UnmarshalText([]byte(codec)))
	producer := must(sarama.NewSyncProducer([]string{bootstrap}, config))
	_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(codec)})
	must(0, err)
}

func main() {
	if len(os.Args) == 4 {
		write(os.Args[1], os.Args[2], os.Args[3])
		return
	}
	bootstrap, topic, isolation := os.Args[1], os.Args[2], os.Args[3]
	lastOffset := must(strconv.ParseInt(os.Args[4], 10, 64))
	config := sarama.NewConfig()
	config.Consumer.Return.Errors = true
	if isolation == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	consumer := must(sarama.NewConsumer([]string{bootstrap}, config))
	partition := must(consumer.ConsumePartition(topic, 0, sarama.OffsetOldest))
	for {
		select {
		case err := <-partition.Errors():
			log.Fatal(err)
		case message := <-partition.Messages():
			fmt.Printf("record %d %s\n", message.Offset, message.Value)
			if message.Offset >= lastOffset {
				return
			}
		}
	}
}
