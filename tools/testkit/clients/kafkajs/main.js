// Reads partition 0 of a topic with kafkajs, up to a given offset, and prints each record's offset and value.
//
// Arguments: BOOTSTRAP TOPIC ISOLATION_LEVEL LAST_OFFSET.
const { Kafka, logLevel } = require("kafkajs");

async function main(bootstrap, topic, isolation, lastOffset) {
  const consumer = new Kafka({ brokers: [bootstrap], logLevel: logLevel.ERROR }).consumer({
    // kafkajs reads only as a member of a group.
    groupId: `kafkajs-${process.pid}`,
    maxWaitTimeInMs: 100,
    readUncommitted: isolation === "read_uncommitted",
  });
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    console.error(payload.error);
    process.exit(1);
  });
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ message }) => {
      console.log(`record ${message.offset} ${message.value}`);
      if (Number(message.offset) >= Number(lastOffset)) process.exit(0);
    },
  });
}

main(...process.argv.slice(2));
