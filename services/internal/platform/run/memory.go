package run

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// garbageRoom is what a process may hold beyond the memory that it is using.
const garbageRoom = 128 << 20

// LimitGarbage keeps the process close to the memory that it uses. Left to itself
// the collector allows as much again, which is too much while a huge row is held.
// An operator's GOGC or GOMEMLIMIT is left to rule instead.
func LimitGarbage() {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		followLiveHeap(struct{}{})
	}
}

// followLiveHeap runs again after each collection.
func followLiveHeap(struct{}) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := int64(sample[0].Value.Uint64())
	debug.SetMemoryLimit(live + max(garbageRoom, live/8))
	runtime.AddCleanup(new(*byte), followLiveHeap, struct{}{})
}
