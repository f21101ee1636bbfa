package tuned

import (
	"math"

	"github.com/siltdb/silt/shared/metrics/sample"
)

// rangeKernel returns the kernel of a range function, or nil. The kernel runs on
// samples with no stale markers.
func rangeKernel(name string, seconds float64) kernel {
	switch name {
	case "rate":
		return change{counter: true, per: seconds}.run
	case "increase":
		return change{counter: true, per: 1}.run
	case "delta":
		return change{per: 1}.run
	case "irate":
		return lastChange(true)
	case "idelta":
		return lastChange(false)
	case "last_over_time":
		return overTime(func(v []float64) (float64, bool) { return v[len(v)-1], true })
	case "count_over_time":
		return overTime(func(v []float64) (float64, bool) { return float64(len(v)), true })
	case "present_over_time":
		return overTime(func([]float64) (float64, bool) { return 1, true })
	case "max_over_time":
		return overTime(func(v []float64) (float64, bool) { return extreme(v, 1), true })
	case "min_over_time":
		return overTime(func(v []float64) (float64, bool) { return extreme(v, -1), true })
	case "sum_over_time":
		return overTime(func(v []float64) (float64, bool) {
			sum, lost := total(v)
			return corrected(sum, lost)
		})
	case "avg_over_time":
		return overTime(func(v []float64) (float64, bool) {
			sum, lost := total(v)
			return mean(sum, lost, float64(len(v)))
		})
	}
	return nil
}

// overTime applies f to the values of each window that has any. f may decline.
func overTime(f func(values []float64) (result float64, ok bool)) kernel {
	return func(_ *worker, t *timeline, s *sample.Samples, dst []float64) error {
		for j := range dst {
			ok := true
			if dst[j] = absent(); t.first[j] < t.end[j] {
				dst[j], ok = f(s.V[t.first[j]:t.end[j]])
			}
			if !ok {
				return ErrDeclined
			}
		}
		return nil
	}
}

// beats reports whether v replaces the greatest so far or, with a sign of -1, the
// least. NaN stands only until there is a number.
func beats(v, best, sign float64) bool { return v*sign > best*sign || math.IsNaN(best) }

func extreme(values []float64, sign float64) float64 {
	best := values[0]
	for _, v := range values[1:] {
		if beats(v, best, sign) {
			best = v
		}
	}
	return best
}

// add adds v to a sum, and what rounding takes to lost. It finds the same error as
// the engine's compensated sum, with no branch.
func add(v, sum, lost float64) (newSum, newLost float64) {
	newSum = sum + v
	taken := newSum - sum
	return newSum, lost + ((sum - (newSum - taken)) + (v - taken))
}

// corrected returns a sum with what it lost. It declines if finding that overflowed.
func corrected(sum, lost float64) (result float64, ok bool) {
	if math.IsInf(sum, 0) || math.IsNaN(sum) {
		return sum, true
	}
	return sum + lost, !math.IsNaN(lost)
}

// total returns a sum, and what rounding took from it.
func total(values []float64) (sum, lost float64) {
	for _, v := range values {
		sum, lost = add(v, sum, lost)
	}
	return sum, lost
}

// mean declines a sum that may have overflowed: the engine then works differently.
func mean(sum, lost, count float64) (result float64, ok bool) {
	return sum/count + lost/count, !math.IsInf(sum, 0) && !math.IsNaN(sum+lost)
}
