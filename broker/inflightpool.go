package broker

import (
	"math/bits"
	"sync"
)

// inflightArrays holds spare arrays for the messages in flight, by the logarithm of their length. A
// busy subscriber's window fills and drains many times a second, and would leave garbage each time.
var inflightArrays [18]sync.Pool

// moveInflight moves the messages in flight to an array with room for about as many again.
// It returns the old array to its pool.
func (o *outbox) moveInflight() {
	old, oldArray := o.inflight, o.inflightArray
	if len(old) < inflightStep {
		o.inflight, o.inflightArray = append([]inflight(nil), old...), nil
	} else {
		class := bits.Len(uint(len(old) + len(old)/2))
		array, _ := inflightArrays[class].Get().(*[]inflight)
		if array == nil {
			array = new(make([]inflight, 1<<class))
		}
		o.inflight, o.inflightArray = append((*array)[:0], old...), array
	}
	if oldArray != nil {
		clear(*oldArray)
		inflightArrays[bits.Len(uint(len(*oldArray)-1))].Put(oldArray)
	}
}
