# The airline policy of Sierra's tau-bench and tau2-bench, as a contract for either's tools.
# What the backend checks for itself (seats, prices, balances) is left to it.
version: 1
name: airline

servers:
  airline:
    command: [airline-server] # yours: stipule run -- COMMAND
    defaults:
      result:
        errors:
          - {when: 'text.startsWith("Error:")', status: TOOL_ERROR}

define:
  # These three are about a segment, `f`.
  segment: f.flight_number + " on " + f.date
  known_status: facts.status[?segment].orValue("")
  is_past: timestamp(f.date + "T00:00:00-05:00") + duration("24h") <= now
  # Free bags a passenger: the sum of the two.
  bags_by_membership: '{"regular": 0, "silver": 1, "gold": 2}'
  bags_by_cabin: '{"basic_economy": 0, "economy": 1, "business": 2}'

tools:
  get_user_details:
    effect: read
    establishes:
      customer: {key: args.user_id}

  get_reservation_details:
    effect: read
    establishes:
      reservation: {key: args.reservation_id}
      flight: {each: result.flights, key: 'item.flight_number + " on " + item.date'}

  search_direct_flight:
    effect: read
    result: {empty: size(result) == 0}
    establishes:
      flight: {each: result, key: 'item.flight_number + " on " + args.date'}

  search_onestop_flight:
    effect: read
    result: {empty: size(result) == 0}
    establishes:
      flight: {each: result.flatten(), key: 'item.flight_number + " on " + item.date'}

  get_flight_status:
    effect: read
    optional: true # only tau2-bench has it
    establishes:
      status: {key: 'args.flight_number + " on " + args.date', value: text}

  book_reservation:
    effect: write
    requires:
      customer: args.user_id
      flight: args.flights.map(f, segment)
    checks:
      - name: five_passengers
        that: size(args.passengers) <= 5
        field: passengers
        else: A reservation holds at most five passengers. Ask the user whom to book.
      - name: payment_mix
        that: >-
          {"certificate": 1, "credit_card": 1, "gift_card": 3}.all(kind, most,
            size(args.payment_methods.filter(p, p.payment_id.startsWith(kind))) <= most)
        field: payment_methods
        else: >-
          A reservation takes at most one certificate, one credit card and three gift cards.
          Ask the user which to use.
      - name: payment_in_profile
        that: args.payment_methods.all(p, p.payment_id in customer.payment_methods)
        field: payment_methods
        else: "Pay with methods from the user's profile: {customer.payment_methods.map(id, id)}."
      # The two editions give a gold member in business three bags and four. Either passes.
      - name: bag_allowance
        that: >-
          cel.bind(free, bags_by_membership[customer.membership] + bags_by_cabin[args.cabin],
            [free, math.least(free, 3)].exists(each,
              args.nonfree_baggages == math.greatest(0, args.total_baggages - each * size(args.passengers))))
        field: nonfree_baggages
        else: >-
          This must be the number of bags beyond the free allowance of a {customer.membership} member
          in {args.cabin}, for {size(args.passengers)} passenger(s). Count again and confirm the price.
      - name: route
        that: >-
          flight[0].origin == args.origin
          && flight.exists(f, f.destination == args.destination)
          && flight[size(flight) - 1].destination == (args.flight_type == "round_trip" ? args.origin : args.destination)
        field: flights
        else: >-
          These flights do not make a {args.flight_type} trip from {args.origin} to {args.destination}.
          List every segment in order, or correct the trip.
    establishes: &current
      reservation: {key: result.reservation_id}

  update_reservation_flights:
    effect: write
    repeat: safe # it sets a state and charges the difference, so a repeat costs nothing
    args:
      # Models copy segments whole from a reservation. The backend ignores the rest, as the newer schema says.
      flights: {schema: {items: {additionalProperties: true}}}
    requires:
      reservation: args.reservation_id
      # Segments that are kept need no search.
      flight: >-
        args.flights
          .filter(f, !reservation.flights.exists(old, old.flight_number == f.flight_number && old.date == f.date))
          .map(f, segment)
    checks:
      - name: basic_economy
        that: reservation.cabin != "basic_economy" || size(flight) == 0 && size(args.flights) == size(reservation.flights)
        field: flights
        else: The flights of a basic economy reservation cannot be changed, only its cabin. Tell the user.
      - name: same_trip
        that: >-
          cel.bind(legs,
            args.flights.map(f, (reservation.flights + flight).filter(leg, leg.flight_number == f.flight_number)[0]),
            legs[0].origin == reservation.origin
            && legs.exists(leg, leg.destination == reservation.destination)
            && legs[size(legs) - 1].destination
              == (reservation.flight_type == "round_trip" ? reservation.origin : reservation.destination))
        field: flights
        else: >-
          The trip must stay {reservation.flight_type} from {reservation.origin} to {reservation.destination}.
          List every segment in order, the kept ones too. If the user wants another trip, say that this one cannot be changed to it.
      - name: cabin_after_flying
        that: args.cabin == reservation.cabin || !reservation.flights.exists(f, is_past)
        field: cabin
        else: The cabin cannot change once a flight has been flown. Tell the user.
      - name: card_only
        that: '!args.payment_id.startsWith("certificate")'
        field: payment_id
        else: A certificate cannot pay for a change. Ask the user for a gift card or credit card.
    changes: &changed {reservation: args.reservation_id}
    establishes: *current

  update_reservation_baggages:
    effect: write
    repeat: safe
    requires: {reservation: args.reservation_id}
    checks:
      - name: bags_only_added
        that: args.total_baggages >= reservation.total_baggages
        field: total_baggages
        else: Bags can be added but not removed, and there are {reservation.total_baggages} already. Tell the user.
      # Until the profile is read, the allowance of any membership passes.
      - name: bag_allowance
        that: >-
          bags_by_membership.exists(membership, extra,
            facts.customer[?reservation.user_id].?membership.orValue(membership) == membership
            && cel.bind(free, extra + bags_by_cabin[reservation.cabin],
              [free, math.least(free, 3)].exists(each,
                args.nonfree_baggages == math.greatest(0, args.total_baggages - each * size(reservation.passengers)))))
        field: nonfree_baggages
        else: >-
          This must be the number of bags beyond the user's free allowance in {reservation.cabin},
          for {size(reservation.passengers)} passenger(s). Count again and confirm the price.
    changes: *changed
    establishes: *current

  update_reservation_passengers:
    effect: write
    repeat: safe
    requires: {reservation: args.reservation_id}
    checks:
      - name: same_number
        that: size(args.passengers) == size(reservation.passengers)
        field: passengers
        else: The number of passengers stays {size(reservation.passengers)}. Tell the user that nobody can change it.
    changes: *changed
    establishes: *current

  cancel_reservation:
    effect: irreversible
    approve: false # the policy has the user confirm in the conversation
    requires: {reservation: args.reservation_id}
    checks:
      - name: not_flown
        that: '!reservation.flights.exists(f, known_status in ["flying", "landed"] || known_status == "" && is_past)'
        else: Part of this trip has been flown, so it cannot be cancelled here. Transfer the user to a human agent.
      - name: grounds
        that: >-
          now - timestamp(reservation.created_at + "-05:00") <= duration("24h")
          || reservation.cabin == "business"
          || reservation.insurance == "yes"
          || reservation.flights.exists(f, known_status == "cancelled")
        else: >-
          Cancelling needs a booking under 24 hours old, a business cabin, insurance, or a flight that the airline
          cancelled, and this reservation shows none. Tell the user that it cannot be cancelled.
    changes: *changed
    establishes: *current

  send_certificate:
    effect: irreversible
    approve: false
    requires:
      customer: args.user_id
    checks:
      - name: eligible
        that: >-
          customer.membership != "regular"
          || facts.reservation.exists(id, r, r.user_id == args.user_id && (r.insurance == "yes" || r.cabin == "business"))
        else: A regular member is compensated only for an insured or business reservation. Tell the user.
      # The older tools cannot show a status, so an unknown one passes.
      - name: amount
        that: >-
          facts.reservation.exists(id, r, r.user_id == args.user_id && r.flights.exists(f,
            args.amount == 100 * size(r.passengers) && known_status in ["cancelled", ""]
            || args.amount == 50 * size(r.passengers) && known_status in ["delayed", ""]))
        field: amount
        else: >-
          A certificate is $100 a passenger for a cancelled flight, or $50 a passenger for a delayed one.
          Send that amount, or tell the user that none is due.
