// Reads partition 0 of a topic with sarama, up to a given offset, and prints each record's offset and value.
//
// Arguments: BOOTSTRAP TOPIC ISOLATION_LEVEL LAST_OFFSET.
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

func main() {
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
