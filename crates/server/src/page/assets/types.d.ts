// The layout of `page/status.json`, as `reply.rs` writes it. Null stands for unknown.

type Tone = "good" | "warn" | "bad" | "info" | "quiet";
type Condition =
  | "failed"
  | "blocked"
  | "error"
  | "behind"
  | "paused"
  | "unknown"
  | "warning"
  | "stopping"
  | "preparing"
  | "healthy"
  | "writing-back"
  | "stopped";
type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined>;

interface Paged<T> {
  rows: T[];
  page: number;
  size: number;
  total: number;
}

interface Lag {
  records: number;
  ms: number | null;
  bytes: number | null;
}

interface Rate {
  bytes: number;
  records: number;
}

interface Totals {
  partitionCount: number;
  conditions: Partial<Record<Condition, number>>;
  lag: Lag | null;
  copyingLag: Lag | null;
  copyingCount: number;
  writtenBackCount: number;
  lastContactMs: number | null;
  rate: Rate | null;
}

interface Partition {
  index: number;
  condition: Condition;
  state: string;
  cause: string | null;
  leader: number | null;
  sourceOffset: number | null;
  destinationOffset: number | null;
  lag: Lag | null;
  lastContactMs: number | null;
  rate: Rate | null;
  isWrittenBack: boolean;
}

interface Topic {
  name: string;
  condition: Condition;
  cause: string | null;
  totals: Totals;
}

interface Group {
  name: string;
  topics: string[];
  topicCount: number;
  partitionCount: number;
  unread: number | null;
  ahead: number | null;
  skipped: string | null;
  isFault: boolean;
}

interface Sync {
  name: string;
  error: string | null;
  ageMs: number | null;
  skippedCount: number;
  faultCount: number;
  skipped: [name: string, reason: string][];
}

interface MirrorEvent {
  id: number;
  atMs: number;
  tone: Tone;
  text: string;
  cause: string | null;
}

interface Finding {
  code: string;
  severity: string;
  message: string;
  remedy: string;
}

type Point = [
  ageMs: number,
  lagMs: number | null,
  lagRecords: number | null,
  bytesPerSecond: number | null,
  recordsPerSecond: number | null,
  leavesSomeOut: boolean,
];

interface Mirror {
  name: string;
  sourceAddresses: string[];
  sourceClusterId: string | null;
  isSynchronous: boolean;
  onlyWritesBack: boolean;
  verdict: { name: string; outlook: string; findings: Finding[] } | null;
  totals: Totals;
  syncs: Sync[];
  spanMs: number;
  history: Point[];
  topicCount: number;
  topics: Paged<Topic>;
  openTopic: { topic: Topic; partitions: Paged<Partition> } | null;
  groupCount: number;
  groups: Paged<Group>;
  lacksGroups: boolean;
  events: Paged<MirrorEvent>;
}

interface StoppedTopic {
  topic: string;
  partitionCount: number;
  notCopied: number | null;
  sourceSeenAtMs: number | null;
  aborted: number;
  earlierFailure: string | null;
}

interface Failover {
  atMs: number;
  mirror: string | null;
  isSwitchover: boolean;
  topicCount: number;
  writableCount: number;
  partitionCount: number;
  notCopied: number | null;
  aborted: number;
  torn: number | null;
  clampedGroupCount: number | null;
  clampedGroups: string[];
  topics: StoppedTopic[];
}

interface Status {
  version: string;
  nodeId: number;
  atMs: number;
  isCutOff: boolean;
  clusterId: string;
  brokers: { id: number; state: string; address: string | null }[];
  mirrors: [name: string, verdict: string | null, onlyWritesBack: boolean][];
  mirror: Mirror | null;
  failovers: Paged<Failover>;
}
