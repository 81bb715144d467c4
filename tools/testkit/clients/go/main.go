// Serves the protocol of ../README.md with franz-go.
package main

import (
	"context"
	"encoding/json"
	"os"
	"sync"
	"time"
)

const callTimeout = 100 * time.Second

type role interface {
	call(ctx context.Context, op string, args json.RawMessage) (any, error)
}

type request struct {
	ID     uint64
	Handle uint64
	Op     string
	Args   json.RawMessage
}

type header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

type record struct {
	Topic       string   `json:"topic"`
	Partition   int32    `json:"partition"`
	Offset      int64    `json:"offset"`
	TimestampMs *int64   `json:"timestampMs"`
	Key         []byte   `json:"key"`
	Value       []byte   `json:"value"`
	Headers     []header `json:"headers"`
	LeaderEpoch *int32   `json:"leaderEpoch"`
}

var handles sync.Map

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var outputLock sync.Mutex
	for {
		var next request
		if input.Decode(&next) != nil {
			return
		}
		go func() {
			result, err := call(next)
			reply := map[string]any{"id": next.ID, "result": result}
			if err != nil {
				reply["error"] = err.Error()
			}
			outputLock.Lock()
			defer outputLock.Unlock()
			if err := output.Encode(reply); err != nil {
				panic(err)
			}
		}()
	}
}

func call(r request) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if r.Op == "open" {
		opened, err := open(r.Args)
		if err == nil {
			handles.Store(r.Handle, opened)
		}
		return nil, err
	}
	found, _ := handles.Load(r.Handle)
	if r.Op == "close" {
		handles.Delete(r.Handle)
	}
	return found.(role).call(ctx, r.Op, r.Args)
}

func open(raw json.RawMessage) (role, error) {
	var args struct {
		Role       string
		Properties map[string]string
	}
	if err := json.Unmarshal(raw, &args); err != nil {
		return nil, err
	}
	options, err := translate(args.Properties)
	if err != nil {
		return nil, err
	}
	if args.Role == "producer" {
		return newProducer(options)
	}
	return newConsumer(options, args.Properties)
}
