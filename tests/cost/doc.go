// Package cost runs the Lambda functions under their schedules in simulated time, on a
// store with S3's latency and prices, and holds them to their budgets.
package cost
