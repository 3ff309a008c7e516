#include "tool/doctor/analysis/replay.h"

#include "tool/doctor/analysis/order.h"

#define MAX_BOOKINGS 32
#define CALENDARS (TR_MAX_DEVICES * TR_ENGINE_COUNT)

/* When an engine is taken. Work that is issued later may be ready sooner and run in a gap, so the
 * latest bookings are kept apart, in a ring. */
typedef struct tr_calendar {
    struct booking {
        double start, end;
    } ring[MAX_BOOKINGS];
    size_t count; /* ever made */
} tr_calendar;

static struct booking *booking_at(tr_calendar *calendar, size_t number)
{
    return &calendar->ring[number % MAX_BOOKINGS];
}

/* Returns the start of the first gap from `ready` on that is long enough. */
static double book(tr_calendar *calendar, double ready, double load)
{
    const size_t oldest = calendar->count - tr_min(calendar->count, MAX_BOOKINGS - 1);
    size_t place = calendar->count;
    while (place > oldest && booking_at(calendar, place - 1)->end > ready)
        place--;
    double start = ready;
    for (; place < calendar->count && start + load > booking_at(calendar, place)->start; place++)
        start = booking_at(calendar, place)->end;

    if (place > oldest && booking_at(calendar, place - 1)->end == start) {
        booking_at(calendar, place - 1)->end += load;
        return start;
    }
    for (size_t i = calendar->count++; i > place; i--)
        *booking_at(calendar, i) = *booking_at(calendar, i - 1);
    *booking_at(calendar, place) = (struct booking){start, start + load};
    return start;
}

bool tr_replay_create(const tr_model *model, tr_replay *replay)
{
    *replay = (tr_replay){
        .returned = calloc(model->count + 1, sizeof(double)),
        .done = calloc(model->count + 1, sizeof(double)),
        .tracks = calloc(2 * model->trace->tracks.count + 1, sizeof(double)),
        .calendars = calloc(CALENDARS, sizeof(tr_calendar)),
    };
    return replay->returned && replay->done && replay->tracks && replay->calendars;
}

void tr_replay_free(tr_replay *replay)
{
    free(replay->returned);
    free(replay->done);
    free(replay->tracks);
    free(replay->calendars);
}

static double run_on_gpu(tr_replay *replay, const tr_model *model, tr_order *order,
                         const tr_step *step, double issued)
{
    double start = fmax(issued, tr_order_ready(order, model, step));
    if (step->needs != TR_NONE)
        start = fmax(start, replay->done[step->needs]);
    start += step->lag;
    if (step->load > 0)
        start =
            book(&replay->calendars[step->device * TR_ENGINE_COUNT + tr_model_engine(model, step)],
                 start, step->load);
    tr_order_enter(order, model, step, start + step->length);
    return start + step->length;
}

static double end_of_wait(const tr_replay *replay, const tr_model *model, const tr_order *order,
                          size_t index)
{
    const tr_step *step = &model->steps[index];
    switch (step->wait) {
    case TR_WAIT_OWN_WORK:
        return replay->done[index];
    case TR_WAIT_STEP:
        return replay->done[step->needs];
    case TR_WAIT_STREAM:
        return tr_order_ready(order, model, step);
    case TR_WAIT_DEVICE:
        return order->devices[step->device].all;
    default:
        return 0;
    }
}

double tr_replay_run(tr_replay *replay, const tr_model *model)
{
    const size_t track_count = model->trace->tracks.count;
    memset(replay->tracks, 0, 2 * track_count * sizeof(double));
    for (size_t i = 0; i < CALENDARS; i++)
        replay->calendars[i].count = 0;
    tr_order order = {.streams = replay->tracks};
    double *threads = replay->tracks + track_count;

    double end = 0;
    for (size_t i = 0; i < model->count; i++) {
        const tr_step *step = &model->steps[i];
        const double followed = step->follows == TR_NONE ? 0 : replay->returned[step->follows];
        const double issued = fmax(followed + step->gap, threads[step->thread]) + step->before;
        replay->done[i] =
            tr_order_includes(step) ? run_on_gpu(replay, model, &order, step, issued) : issued;
        const double resumed = fmax(issued, end_of_wait(replay, model, &order, i));
        threads[step->thread] = replay->returned[i] = fmax(issued, resumed + step->after);
        end = fmax(end, fmax(replay->returned[i], replay->done[i]));
    }
    return end;
}
