package presence

import "time"

// slowMemory is how long a slow answer is remembered, unless a slower one comes.
const slowMemory = time.Minute

// A Strain is what an operator needs to tell why the pool rejects. Its times are on the run clock.
type Strain struct {
	// Rejected is the latest event that was rejected, and Err the reason. Err is nil if there was none.
	Rejected Evaluation
	Err      error

	// Slowest is the call to a [Service] that has lately taken the longest. Its Rule is nil if there was none.
	Slowest Evaluation
}

// An Evaluation is one of a device, under a rule that must not be changed.
type Evaluation struct {
	Device   string
	Rule     *Rule
	At, Took time.Duration
}

func (s *Strain) noteAnswer(e Evaluation) {
	if e.Took >= s.Slowest.Took || e.At-s.Slowest.At > slowMemory {
		s.Slowest = e
	}
}
