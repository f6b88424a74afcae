version: 1

tests:
  - name: a booking needs the profile and a search, and keeps to the policy
    steps:
      - call: book_reservation
        args: &booking
          user_id: u1
          origin: AAA
          destination: BBB
          flight_type: one_way
          cabin: economy
          flights: [&outbound {flight_number: F1, date: "2030-05-20"}]
          passengers: [&passenger {first_name: P, last_name: One, dob: "2000-01-01"}]
          payment_methods: [{payment_id: credit_card_1, amount: 150}]
          total_baggages: 2
          nonfree_baggages: 1
          insurance: "no"
        expect:
          status: FAILED_PRECONDITION
          rule: book_reservation.requires.customer
      - &read_profile
        call: get_user_details
        args: {user_id: u1}
        result: {membership: regular, payment_methods: {credit_card_1: {}, certificate_1: {}, certificate_2: {}}}
      - {call: search_direct_flight, args: &query {origin: AAA, destination: BBB, date: "2030-05-20"}, result: [], expect: EMPTY}
      - {call: search_onestop_flight, args: *query, result: [], expect: EMPTY}
      - call: book_reservation
        args: *booking
        expect: {status: FAILED_PRECONDITION, rule: book_reservation.requires.flight}
      - call: search_direct_flight
        args: *query
        result: [{flight_number: F1, origin: AAA, destination: BBB}]
      - call: book_reservation
        args: {<<: *booking, passengers: [*passenger, *passenger, *passenger, *passenger, *passenger, *passenger]}
        expect: {status: FAILED_PRECONDITION, rule: book_reservation.checks.five_passengers}
      - call: book_reservation
        args: {<<: *booking, payment_methods: [{payment_id: certificate_1, amount: 75}, {payment_id: certificate_2, amount: 75}]}
        expect: {status: FAILED_PRECONDITION, rule: book_reservation.checks.payment_mix}
      - call: book_reservation
        args: {<<: *booking, payment_methods: [{payment_id: gift_card_9, amount: 150}]}
        expect: {status: FAILED_PRECONDITION, rule: book_reservation.checks.payment_in_profile, text: credit_card_1}
      - call: book_reservation
        args: {<<: *booking, nonfree_baggages: 0}
        expect: {status: FAILED_PRECONDITION, rule: book_reservation.checks.bag_allowance}
      - call: book_reservation
        args: {<<: *booking, flight_type: round_trip}
        expect: {status: FAILED_PRECONDITION, rule: book_reservation.checks.route}
      - call: book_reservation
        args: *booking
        result: &reservation
          reservation_id: R1
          user_id: u1
          origin: AAA
          destination: BBB
          flight_type: one_way
          cabin: economy
          flights: [{flight_number: F1, date: "2030-05-20", origin: AAA, destination: BBB}]
          passengers: [*passenger]
          created_at: "2030-05-01T12:00:00"
          total_baggages: 2
          insurance: "no"
      - {call: book_reservation, args: *booking, expect: ALREADY_DONE}

  - name: a failed read unlocks no change
    steps:
      - {call: get_reservation_details, args: &r1 {reservation_id: R1}, text: "Error: not found", expect: TOOL_ERROR}
      - {call: cancel_reservation, args: *r1, expect: &unread {status: FAILED_PRECONDITION, stage: selection}}
      - call: update_reservation_flights
        args: &upgrade {reservation_id: R1, cabin: business, flights: [*outbound], payment_id: credit_card_1}
        expect: *unread
      - call: update_reservation_baggages
        args: &bags {reservation_id: R1, total_baggages: 3, nonfree_baggages: 2, payment_id: credit_card_1}
        expect: *unread
      - {call: update_reservation_passengers, args: {reservation_id: R1, passengers: [*passenger]}, expect: *unread}
      - {call: send_certificate, args: {user_id: u1, amount: 100}, expect: *unread}

  - name: new flights are searched for, keep the trip, and are paid by card
    now: &before "2030-05-15T20:00:00Z"
    steps:
      - &read_reservation {call: get_reservation_details, args: *r1, result: *reservation}
      - call: update_reservation_flights
        args: &change
          <<: *upgrade
          flights: [&first_leg {flight_number: F2, date: "2030-05-20"}, {flight_number: F3, date: "2030-05-20"}]
        expect: {status: FAILED_PRECONDITION, rule: update_reservation_flights.requires.flight}
      - &search
        call: search_onestop_flight
        args: *query
        result:
          - - {flight_number: F2, date: "2030-05-20", origin: AAA, destination: CCC}
            - {flight_number: F3, date: "2030-05-20", origin: CCC, destination: BBB}
      - call: update_reservation_flights
        args: {<<: *change, flights: [*first_leg]}
        expect: {status: FAILED_PRECONDITION, rule: update_reservation_flights.checks.same_trip}
      - call: update_reservation_flights
        args: {<<: *change, payment_id: certificate_1}
        expect: {status: FAILED_PRECONDITION, rule: update_reservation_flights.checks.card_only}
      - {call: update_reservation_flights, args: *change, result: *reservation}

  - name: basic economy changes its cabin and not its flights
    now: *before
    steps:
      - {call: get_reservation_details, args: *r1, result: {<<: *reservation, cabin: basic_economy}}
      - *search
      - call: update_reservation_flights
        args: *change
        expect: {status: FAILED_PRECONDITION, rule: update_reservation_flights.checks.basic_economy}
      - {call: update_reservation_flights, args: *upgrade, result: {<<: *reservation, cabin: business}}
      - {call: update_reservation_flights, args: *change, result: *reservation}

  - name: a flown trip keeps its cabin and is not cancelled
    now: "2030-05-21T20:00:00Z"
    steps:
      - {call: get_reservation_details, args: *r1, result: {<<: *reservation, insurance: "yes"}}
      - call: update_reservation_flights
        args: *upgrade
        expect: {status: FAILED_PRECONDITION, rule: update_reservation_flights.checks.cabin_after_flying}
      - call: cancel_reservation
        args: *r1
        expect: {status: FAILED_PRECONDITION, rule: cancel_reservation.checks.not_flown}

  - name: bags are only added, and charged beyond the allowance
    steps:
      - *read_reservation
      - *read_profile
      - call: update_reservation_baggages
        args: {<<: *bags, total_baggages: 1, nonfree_baggages: 0}
        expect: {status: FAILED_PRECONDITION, rule: update_reservation_baggages.checks.bags_only_added}
      - call: update_reservation_baggages
        args: {<<: *bags, nonfree_baggages: 0}
        expect: {status: FAILED_PRECONDITION, rule: update_reservation_baggages.checks.bag_allowance}
      - {call: update_reservation_baggages, args: *bags, result: {<<: *reservation, total_baggages: 3}}

  - name: passengers change and their number does not
    steps:
      - *read_reservation
      - call: update_reservation_passengers
        args: {reservation_id: R1, passengers: [*passenger, *passenger]}
        expect: {status: FAILED_PRECONDITION, rule: update_reservation_passengers.checks.same_number}
      - call: update_reservation_passengers
        args: {reservation_id: R1, passengers: [{<<: *passenger, last_name: Two}]}
        result: *reservation

  - name: any booking can be cancelled for 24 hours
    now: "2030-05-02T16:59:00Z"
    steps:
      - *read_reservation
      - {call: cancel_reservation, args: *r1, result: *reservation}

  - name: after that it takes grounds, such as a cancelled flight
    now: "2030-05-02T17:01:00Z"
    steps:
      - *read_reservation
      - call: cancel_reservation
        args: *r1
        expect: {status: FAILED_PRECONDITION, rule: cancel_reservation.checks.grounds}
      - {call: get_flight_status, args: *outbound, text: cancelled}
      - {call: cancel_reservation, args: *r1, result: *reservation}

  - name: a certificate is for eligible users, at the rate for what happened
    steps:
      - *read_profile
      - *read_reservation
      - {call: get_flight_status, args: *outbound, text: delayed}
      - call: send_certificate
        args: {user_id: u1, amount: 50}
        expect: {status: FAILED_PRECONDITION, rule: send_certificate.checks.eligible}
      - {call: get_user_details, args: {user_id: u1}, result: {membership: silver}}
      - call: send_certificate
        args: {user_id: u1, amount: 100}
        expect: {status: FAILED_PRECONDITION, rule: send_certificate.checks.amount}
      - {call: send_certificate, args: {user_id: u1, amount: 50}, text: Certificate added.}
